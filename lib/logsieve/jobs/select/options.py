"""The options of `select`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from logsieve.errors import suggestion
from logsieve.jobs.commands import Command
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.models.options import Training, Validating
from logsieve.options.features import Features
from logsieve.options.fields import Options, Text, Texts, as_list, flag, option
from logsieve.options.log import LogSettings

FILTERS = ("mrmr", "mrmr-quotient", "cfs")
WRAPPERS = ("exhaustive", "forward", "backward", "bidirectional", "random")
EMBEDDED = ("lasso", "tree", "svm", "forest", "gbdt")
METHODS = ("gain", *FILTERS, *WRAPPERS, *EMBEDDED)

DEFAULT_TOP = 10
MOST_CHOSEN = 500
MOST_SUBSETS = 100_000


def _names(given: Any) -> list[str]:
    """Accept names as people type them, such as `mRMR, cfs` or `mrmr_quotient`."""
    names = (name.strip() for each in as_list(given) for name in str(each).split(","))
    return list(dict.fromkeys(name.casefold().replace("_", "-") for name in names if name))


class Choosing(Options):
    """choosing"""

    method: Annotated[list[str], BeforeValidator(_names)] = option(
        [], "NAME", f"one or more of {', '.join(METHODS)} (default: gain)"
    )
    top: int | None = option(
        None,
        "N",
        f"how many features to choose (default: {DEFAULT_TOP}; cfs decides for itself)",
        ge=1,
        le=MOST_CHOSEN,
    )
    in_use: Texts = option([], "COLS", "features that the model has already; choose what to add")
    baseline: Text | None = option(
        None, "COL", "the production model's score; choose what to add to it"
    )
    fitted: Text | None = option(
        None, "FITTED", "also choose among the columns that this `transform fit` would add"
    )
    group: Text | None = option(
        None, "COL", "choose what orders the rows within this query or list"
    )
    write_transforms: Text | None = option(
        None, "FILE", "write a config for `transform fit`, from the first method's choice"
    )
    search_crosses: bool = option(
        False, None, "search all pairs for crosses, and also choose among those found"
    )
    relevance: Literal["mi_adjusted", "mi", "pearson"] = option(
        "mi_adjusted", None, "what mrmr and cfs measure; mi gives their textbook forms"
    )
    budget: int = option(
        2_000, "N", "the most subsets that one wrapper may train", ge=1, le=MOST_SUBSETS
    )

    @field_validator("method")
    @classmethod
    def _known(cls, methods: list[str]) -> list[str]:
        for name in methods:
            if name not in METHODS:
                nearest = suggestion(name, METHODS).rstrip("?").lower()
                hint = f" ({nearest.strip()}?)" if nearest else ""
                raise ValueError(f"must be among {', '.join(METHODS)}{hint}")
        return methods


class SelectSettings(Choosing, Validating, Training, LogSettings, Features):
    @property
    def methods(self) -> list[str]:
        return self.method or ["gain"]

    @property
    def wrappers(self) -> list[str]:
        return [method for method in self.methods if method in WRAPPERS]

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        of_wrappers = [*Training.model_fields, "budget"]
        for names, methods in ((["relevance"], FILTERS), (of_wrappers, WRAPPERS)):
            if not set(methods) & set(self.methods):
                found += [
                    f"{flag(name)} acts only on --method {', '.join(methods)}."
                    for name in names
                    if name in self.model_fields_set
                ]
        return found

    def for_scan(self) -> ScreenSettings:
        """Return the settings of the screen beneath. Its sample is sized separately."""
        shared = {name: value for name, value in self if name in ScreenSettings.model_fields}
        unsampled = {"sample_rows": 0, "pairs": 0, "search_crosses": False}
        return ScreenSettings.model_validate(shared | unsampled)


COMMANDS = [
    Command(
        "select",
        SelectSettings,
        "choose the features that work best together",
        "INPUT... --label COL --method NAME --top N --out OUT",
        run="logsieve.jobs.select.main:run_select",
    ),
]
