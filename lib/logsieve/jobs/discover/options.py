"""The options of `discover`."""

from __future__ import annotations

from typing import Any, ClassVar

from logsieve.jobs.commands import Command
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.models.options import LEAST_SAMPLE_ROWS, MODELS, Training, Validating
from logsieve.options.enriching import History
from logsieve.options.features import Features
from logsieve.options.fields import Options, Text, Texts, option
from logsieve.options.log import LogSettings

MOST_FEATURES = 100


class Discovering(Options):
    """discovering"""

    top: int = option(30, "N", "list at most this many features", ge=1, le=MOST_FEATURES)
    in_use: Texts = option([], "COLS", "the model's features (default: the log's own columns)")
    baseline: Text | None = option(
        None, "COL", "the production model's score; find what adds to it"
    )
    features: Texts = option([], "COLS", "build only on these (default: all other columns)")
    model: Any = option("lightgbm", "NAME", f"measures the lift: {MODELS}")
    sample_rows: int | None = option(
        None,
        "N",
        "rows to search and test on (default: 20,000 to 100,000, by the columns)",
        ge=LEAST_SAMPLE_ROWS,
    )


class DiscoverSettings(Discovering, Validating, Training, LogSettings, Features):
    not_offered: ClassVar[frozenset[str]] = frozenset(
        {"segment_by", "lists", "top_dimensions", "cross", "cap", "history", "history_window"}
    )

    def conflicts(self) -> list[str]:
        # The options of a history apply to those that the search will try. Whether the label's
        # delay is needed shows only once the log is open.
        delay = self.label_delay or (None if self.label_time else "0s")
        tried = dict(self) | {"history": [History(key=())], "label_delay": delay}
        searching = self.model_construct(self.model_fields_set, **tried)
        return super(DiscoverSettings, searching).conflicts()

    def for_scan(self, features: list[str]) -> ScreenSettings:
        shared = {name: value for name, value in self if name in ScreenSettings.model_fields}
        return ScreenSettings.model_validate(shared | {"sample_rows": None, "features": features})


COMMANDS = [
    Command(
        "discover",
        DiscoverSettings,
        "try thousands of new features, and list those that lift a model",
        "INPUT... --label COL [--time COL] [--in-use COLS] [--baseline COL] --out OUT",
        run="logsieve.jobs.discover.main:run_discover",
    ),
]
