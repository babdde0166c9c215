"""The options of `ablate`."""

from __future__ import annotations

from typing import Any, ClassVar

from pydantic import field_validator

from logsieve.jobs.commands import Command
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.models.options import LEAST_SAMPLE_ROWS, MODELS, Training, Validating, is_lightgbm
from logsieve.options.features import Features
from logsieve.options.fields import Options, Texts, option
from logsieve.options.log import LogSettings

NO_FEATURES_IN_USE = "Name the features that the model has with --in-use. For none, use `select`."


class Ablating(Options):
    """ablating"""

    in_use: Texts = option([], "COLS", "the model's features, each of which is dropped in turn")
    features: Texts = option([], "COLS", "the candidates to add (default: all other columns)")
    together: Texts = option([], "NAME=COLS", "add or drop these as one; may be repeated")
    tolerance: float = option(
        0.001, "SHARE", "a change of the loss that is too small to matter", ge=0, lt=1
    )
    model: Any = option("lightgbm", "NAME", MODELS)
    sample_rows: int | None = option(
        None,
        "N",
        "rows to train on (default: 20,000 to 200,000, by the features)",
        ge=LEAST_SAMPLE_ROWS,
    )

    @field_validator("together")
    @classmethod
    def _name_and_columns(cls, groups: list[str]) -> list[str]:
        if not all(all(map(str.strip, group.partition("="))) for group in groups):
            raise ValueError("must be NAME=COLS")
        return groups


class AblateSettings(Ablating, Validating, Training, LogSettings, Features):
    not_offered: ClassVar[frozenset[str]] = frozenset({"segment_by", "lists", "top_dimensions"})

    def conflicts(self) -> list[str]:
        is_named = self.in_use or is_lightgbm(self.model)
        return super().conflicts() + ([] if is_named else [NO_FEATURES_IN_USE])

    def for_scan(self, features: list[str]) -> ScreenSettings:
        shared = {name: value for name, value in self if name in ScreenSettings.model_fields}
        return ScreenSettings.model_validate(shared | {"sample_rows": 0, "features": features})


COMMANDS = [
    Command(
        "ablate",
        AblateSettings,
        "retrain a model with each candidate added, and with each of its features dropped",
        "INPUT... --label COL --in-use COLS [--features COLS] --out OUT",
        run="logsieve.jobs.ablate.main:run_ablate",
    ),
]
