"""The options of `diagnose`."""

from __future__ import annotations

from typing import ClassVar

from logsieve.jobs.commands import Command
from logsieve.options.features import Features
from logsieve.options.fields import Options, Text, Texts, option
from logsieve.options.log import LogSettings


class Diagnosing(Options):
    """diagnosing"""

    score: Text | None = option(None, "COL", "the model's probability or predicted number")
    reference: Text | None = option(
        None, "SQL", "the rows on which the model did well; find where its loss has risen since"
    )
    baseline: Text | None = option(None, "COL", "another model's score; find where this one loses")
    features: Texts = option([], "COLS", "slice only by these (default: all other columns)")
    in_use: Texts = option([], "COLS", "the model's inputs; only these can be a slice's cause")
    unit: Text | None = option(None, "COL", "rows that share this, such as a user, are dependent")
    sample_rows: int | None = option(
        None, "N", "rows on which to search (default: 20,000 to 100,000, by the features)", ge=100
    )
    seed: int = option(0, "N", "seeds the sample and its halves", ge=0, lt=2**63)


class DiagnoseSettings(Diagnosing, LogSettings, Features):
    not_offered: ClassVar[frozenset[str]] = frozenset(
        {"segment_by", "lists", "top_dimensions", "cross", "cap", "buckets"}
    )

    def conflicts(self) -> list[str]:
        rules = {
            "Name the model with --score.": not self.score,
            "Give --reference or --baseline, not both.": self.reference and self.baseline,
            "--baseline must be another model than --score.": self.baseline
            and self.baseline == self.score,
        }
        return super().conflicts() + [message for message, broken in rules.items() if broken]


COMMANDS = [
    Command(
        "diagnose",
        DiagnoseSettings,
        "find the slices in which a model got worse, loses, or is miscalibrated",
        "INPUT... --label COL --score COL [--reference SQL | --baseline COL] --out OUT",
        run="logsieve.jobs.diagnose.main:run_diagnose",
    ),
]
