"""The options of every job that trains models on a sample."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import field_serializer, field_validator

from logsieve.options.fields import Options, Text, Texts, option

LEAST_SAMPLE_ROWS = 100

Metric = Literal["log_loss", "auc", "pr_auc", "accuracy", "f1", "rmse", "mae"]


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


MODELS = (
    "linear, tree, forest, gbdt, lightgbm, a LightGBM model file, or a scikit-learn estimator's "
    "import path"
)


def is_lightgbm(model: Any) -> bool:
    """Whether it is an object of LightGBM's, or a file that should hold one."""
    if isinstance(model, str):
        return model.endswith(".txt") or (
            ("." in model or os.sep in model) and os.path.isfile(model)
        )
    return isinstance(model, os.PathLike) or type(model).__module__.startswith("lightgbm.")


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
