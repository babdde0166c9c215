"""The options of `select`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_serializer, field_validator

from logsieve.errors import suggestion
from logsieve.jobs.commands import Command
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.options.declaring import Options, Text, Texts, as_list, flag, option
from logsieve.options.features import Features
from logsieve.options.log import LogSettings

FILTERS = ("mrmr", "mrmr-quotient", "cfs")
WRAPPERS = ("exhaustive", "forward", "backward", "bidirectional", "random")
EMBEDDED = ("lasso", "tree", "svm", "forest", "gbdt")
METHODS = ("gain", *FILTERS, *WRAPPERS, *EMBEDDED)

DEFAULT_TOP = 10
MOST_CHOSEN = 500
MOST_SUBSETS = 100_000
LEAST_SAMPLE_ROWS = 100

Metric = Literal["log_loss", "auc", "pr_auc", "accuracy", "f1", "rmse", "mae"]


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


class Validating(Options):
    """the sample, and its held-out rows"""

    unit: Text | None = option(None, "COL", "hold out whole values of this, such as users")
    time: Text | None = option(
        None, "COL", "each row's time, or 'none' (default: the log's evident time)"
    )
    sample_rows: int | None = option(
        None,
        "N",
        "rows to search on (default: 10,000 to 100,000, by the features)",
        ge=LEAST_SAMPLE_ROWS,
    )
    seed: int = option(0, "N", "seeds the sample, its folds and the models", ge=0, lt=2**63)


MODELS = "linear, tree, forest, gbdt, lightgbm, or a scikit-learn estimator's import path"


def _written(name: str, value: Any) -> str:
    try:
        plain = json.loads(json.dumps(value, default=lambda array: array.tolist()))
    except (AttributeError, TypeError):
        raise ValueError(f"cannot hold this {name}; set it in an estimator, as `model`") from None
    # JSON has made text of a mapping's keys, which may be classes or positions.
    is_keyed = isinstance(value, Mapping) and all(type(key) is int for key in value)
    return str(dict(zip(value, plain.values(), strict=True)) if is_keyed else plain)


class Training(Options):
    """the model that is trained"""

    # From Python it may also be an estimator.
    model: Any = option("linear", "NAME", MODELS)
    model_option: Texts = option([], "NAME=VALUE", "a parameter of the model; may be repeated")
    metric: Metric | None = option(None, None, "judges the model (default: log_loss, or rmse)")

    @field_validator("model_option", mode="before")
    @classmethod
    def _whole_values(cls, given: Any) -> Any:
        """In a mapping, a list is one parameter's value and no repeat of the option."""
        if not isinstance(given, Mapping):
            return given
        return [f"{name}={_written(name, value)}" for name, value in given.items()]

    @field_validator("model_option")
    @classmethod
    def _name_and_value(cls, options: list[str]) -> list[str]:
        if not all(name.strip() and sign for name, sign, _ in (o.partition("=") for o in options)):
            raise ValueError("must be NAME=VALUE")
        return options

    @field_serializer("model")
    def _described(self, model: Any) -> str:
        return str(model)


class SelectSettings(Choosing, Validating, Training, LogSettings, Features):
    @property
    def methods(self) -> list[str]:
        return self.method or ["gain"]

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
