"""A transformer and a selector for scikit-learn. They need Spark to fit, and not to transform."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import (
    _check_feature_names_in,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from logsieve.errors import InputError
from logsieve.features.steps.pipeline import SUPERVISED
from logsieve.jobs.transform.options import ApplySettings, FitSettings
from logsieve.jobs.transform.steps import read_step
from logsieve.options.loading import load_settings
from logsieve.redaction import redacting_errors
from logsieve.serving.loading import load

_LABEL, _ROW = "logsieve_label", "logsieve_row"


class _OnFrames(BaseEstimator):  # type: ignore[misc]
    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """An array's columns are named x0, x1, and so on."""
        is_frame = isinstance(X, pd.DataFrame)
        kind = None if _holds_text(X) else "numeric"
        X = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, dtype=kind, ensure_all_finite=False
        )
        frame = X if is_frame else pd.DataFrame(X).infer_objects()
        return frame.set_axis(_check_feature_names_in(self), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _holds_text(X: Any) -> bool:
    values = np.asarray(X) if isinstance(X, list) else X
    return isinstance(values, np.ndarray) and values.dtype.kind in "OUS"


def _with_label(frame: pd.DataFrame, y: Any) -> pd.DataFrame:
    y = column_or_1d(y, warn=True)
    check_consistent_length(frame, y)
    return frame.assign(**{_LABEL: pd.Series(y, frame.index).infer_objects().to_numpy()})


class Transformer(TransformerMixin, _OnFrames):  # type: ignore[misc]
    """Fits steps such as `[{"op": "target", "columns": ["site"]}]`, and returns their columns.

    Without steps, it scales each number, and encodes each other column by the label's mean or,
    without a label, by its count. `options` are those of `logsieve.transform.fit`. `fit_transform`
    gives each row a `woe` and a `target` that were made without it.

    If some columns are text and others numbers, it returns a DataFrame in place of an array.
    """

    __module__ = "logsieve.transform"

    def __init__(
        self,
        transforms: Sequence[Mapping[str, Any]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.transforms, self.options = transforms, options

    def fit(self, X: Any, y: Any = None) -> Transformer:
        self._fit(X, y, out_of_fold=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        made = self._fit(X, y, out_of_fold=True)
        return self.transform(X) if made is None else self._output(made)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._output(self.fit_.transform(self._frame(X, reset=False)))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return np.array(self._columns, object)

    @property
    def _columns(self) -> list[str]:
        pipeline = self.fit_._pipeline
        return list(pipeline.only or pipeline.outputs)

    def _output(self, rows: pd.DataFrame) -> Any:
        made = rows[self._columns]
        is_number = [*map(pd.api.types.is_numeric_dtype, made.dtypes)]
        # An array has one type, which for text and numbers together would be `object`.
        return made if any(is_number) and not all(is_number) else made.to_numpy()

    @redacting_errors()
    def _fit(self, X: Any, y: Any, out_of_fold: bool) -> pd.DataFrame | None:
        """Also return the held-out columns, if they are asked for and a step uses the label."""
        from logsieve.jobs.transform.main import run_apply, run_fit
        from logsieve.jobs.transform.storage import save_for_serving

        frame, options = self._frame(X, reset=True), dict(self.options or {})
        steps = self.transforms or _usual_steps(frame, "count" if y is None else "target")
        is_supervised = any(read_step(step)[0].op in SUPERVISED for step in steps)
        if is_supervised:
            if y is None:
                raise InputError("woe and target need the label: call fit(X, y).")
            frame, options["label"] = _with_label(frame, y), _LABEL
        fitted = run_fit(frame, load_settings(FitSettings, options | {"transforms": steps}))
        with tempfile.TemporaryDirectory() as folder:
            save_for_serving(fitted._fitted, folder)
            self.fit_ = load(folder, supplied=())
        if not (out_of_fold and is_supervised):
            return None
        numbered = frame.assign(**{_ROW: np.arange(len(frame))})
        settings = ApplySettings(fitted="memory", out_of_fold=True)
        applied = run_apply(numbered, settings, fitted=fitted, fills=True)
        names = [_ROW, *self._columns]
        unwanted = [name for name in applied.frame.columns if name not in names]
        made: pd.DataFrame = applied.frame.drop(*unwanted).toPandas()
        return made.sort_values(_ROW).set_axis(frame.index)


def _usual_steps(frame: pd.DataFrame, encoding: str) -> list[Mapping[str, Any]]:
    is_number = map(pd.api.types.is_numeric_dtype, frame.dtypes)
    ops = ("scale" if number else encoding for number in is_number)
    return [{"op": op, "columns": [name]} for op, name in zip(ops, frame.columns, strict=True)]


class Selector(SelectorMixin, _OnFrames):  # type: ignore[misc]
    """Keeps the columns that `logsieve.screen` calls `keep` or `needed`, or the `top` of them.

    `options` are those of the screen. After `fit`, `features_` is its table `features`.
    """

    __module__ = "logsieve.transform"

    def __init__(self, top: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        self.top, self.options = top, options

    def fit(self, X: Any, y: Any) -> Selector:
        from logsieve.api import screen
        from logsieve.jobs.screen.main import kept_columns

        frame = self._frame(X, reset=True)
        if y is None:
            raise InputError("Selector requires y to be passed, but the target y is None.")
        self.features_ = screen(_with_label(frame, y), _LABEL, **(self.options or {})).features
        self.support_ = frame.columns.isin(kept_columns(self.features_, frame.columns)[: self.top])
        return self

    def _get_support_mask(self) -> Any:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
