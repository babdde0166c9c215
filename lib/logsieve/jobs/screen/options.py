"""The options of `screen`."""

from __future__ import annotations

from logsieve import limits
from logsieve.jobs.commands import Command
from logsieve.options.features import Features
from logsieve.options.fields import Options, Text, option
from logsieve.options.log import LogSettings


class Lift(Options):
    """what a feature must add to"""

    baseline: Text | None = option(
        None, "COL", "the production model's score; rank by gain over it"
    )
    unit: Text | None = option(None, "COL", "measure gain on unseen values of this, such as users")
    time: Text | None = option(
        None, "COL", "each row's time, or 'none' (default: the log's evident time)"
    )
    group: Text | None = option(None, "COL", "judge features within this query or list")


class Sampling(Options):
    """pairs, from a sample of the rows"""

    sample_rows: int | None = option(
        None, "N", "0 for no pairs (default: 5,000 to 50,000, by the features)", ge=0
    )
    pairs: int = option(
        30, "N", "list the pairs among this many top features", ge=0, le=limits.PAIRED_FEATURES
    )
    search_crosses: bool = option(False, None, "search all pairs for crosses worth naming")
    seed: int = option(0, "N", "seeds the sample and the folds of units", ge=0, lt=2**63)

    def conflicts(self) -> list[str]:
        if self.search_crosses and self.sample_rows == 0:
            return [*super().conflicts(), "--search-crosses needs a sample."]
        return super().conflicts()


class Verdicts(Options):
    """verdicts"""

    suspect_gain: float = option(0.5, "SHARE", "suspect from this gain on", gt=0)
    suspect_share: float = option(
        0.25, "SHARE", "suspect if near-pure values hold this much of the rarer class", gt=0
    )
    sparse_coverage: float = option(0.01, "SHARE", "sparse below this coverage", ge=0, le=1)
    noise_nats: float = option(5.0, "NATS", "noise up to this much loss removed", ge=0)
    unstable_share: float = option(
        0.25,
        "SHARE",
        "unstable if under this share of the gain holds on other units or days",
        ge=0,
        le=1,
    )
    redundant_from: float = option(0.95, "R", "redundant from this SU or abs(r) on", gt=0)
    weak_gain: float = option(0.001, "SHARE", "weak below this gain", ge=0, le=1)


class Transforms(Options):
    """transforms"""

    fitted: Text | None = option(
        None, "FITTED", "also screen the columns that this `transform fit` would add"
    )
    write_transforms: Text | None = option(
        None, "FILE", "write a `transform fit` configuration for the features to keep"
    )


class ScreenSettings(Lift, LogSettings, Features, Sampling, Verdicts, Transforms):
    pass


COMMANDS = [
    Command(
        "screen",
        ScreenSettings,
        "rank the features of a log by the signal that they carry",
        "INPUT... --label COL --out OUT",
        run="logsieve.jobs.screen.main:run_screen",
    ),
]
