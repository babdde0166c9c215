"""Feature transforms: fit once, apply anywhere. docs/reference/transforms.md lists the ops."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from logsieve import limits
from logsieve.jobs.transform.options import ApplySettings, FitSettings, SnapshotSettings
from logsieve.options.keywords import keywords_of
from logsieve.options.loading import load_settings
from logsieve.redaction import redacting_errors

# Each name loads on first use, so that a server needs neither pyspark nor scikit-learn.
if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from logsieve.estimators.for_sklearn import Selector, Transformer
    from logsieve.estimators.for_spark import (
        SparkSelector,
        SparkSelectorModel,
        SparkTransformer,
        SparkTransformerModel,
    )
    from logsieve.jobs.transform.main import Fitted
    from logsieve.jobs.transform.snapshot.main import Saved
    from logsieve.serving.loaded import Loaded

__all__ = [
    "Fitted",
    "Selector",
    "SparkSelector",
    "SparkSelectorModel",
    "SparkTransformer",
    "SparkTransformerModel",
    "Transformer",
    "apply",
    "fit",
    "load",
    "snapshot",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'logsieve.transform' has no attribute {name!r}")
    home = "estimators.for_spark" if name.startswith("Spark") else "estimators.for_sklearn"
    return getattr(
        import_module(f"logsieve.{'jobs.transform.main' if name == 'Fitted' else home}"), name
    )


def __dir__() -> list[str]:
    return __all__


@redacting_errors()
def load(
    fitted: str | os.PathLike[str],
    supplied: Collection[str] = (),
    snapshot: str | os.PathLike[str] | None = None,
    most_bytes: float = limits.SNAPSHOT_BYTES,
) -> Loaded:
    """Open a stored fit, to add its columns to rows without Spark.

    `transform` also takes a pandas DataFrame or an Arrow table, and returns the same kind with the
    new columns. With a `snapshot`, it computes the fit's histories and joins too, and `observe`
    adds later events. One that needs more than `most_bytes` of memory is refused.

    `supplied` names derived columns that the rows bring, such as those that only Spark can compute.

    >>> row = logsieve.transform.load("fitted").transform({"past_clicks": 3, "age": 31})
    >>> round(row["past_clicks_log1p"], 3)
    1.386
    """
    from logsieve.serving import loading

    return loading.load(fitted, supplied, snapshot, most_bytes)


@keywords_of(FitSettings)
@redacting_errors()
def fit(data: Any, transforms: Sequence[Mapping[str, Any]] | None = None, **options: Any) -> Fitted:
    """Learn a list of transforms from a log.

    `data` is whatever `logsieve.screen` takes. `transforms` are steps such as
    `{"op": "scale", "columns": ["age"]}`; `config="transforms.yaml"` may give them instead.

    Raises one `InputError` that lists every mistake in the steps, before any scan.

    >>> steps = [{"op": "log1p", "columns": ["past_clicks"]}, {"op": "bin", "columns": ["age"]}]
    >>> fitted = logsieve.transform.fit("clicks", steps, out="fitted")
    """
    from logsieve.jobs.transform.main import run_fit

    return run_fit(data, load_settings(FitSettings, {"transforms": transforms, **options}))


@keywords_of(ApplySettings)
@redacting_errors()
def apply(
    data: Any, fitted: Fitted | str | os.PathLike[str] | None = None, **options: Any
) -> DataFrame:
    """Return the log with the fitted columns added, as a Spark DataFrame.

    `fitted` is what `fit` returned, or a directory that it wrote. With `out`, the rows are also
    written there as Parquet.
    A history, or a join with a large table or vocabulary, changes the order of the rows.

    A row that took part in the fit gets a `woe` and a `target` that were made without it. Any other
    row gets what serving gives, and with `out_of_fold=False` all rows do.

    >>> logsieve.transform.apply("clicks", "fitted").columns[-2:]
    ['past_clicks_log1p', 'age_bin']
    """
    from logsieve.jobs.transform.main import Fitted, run_apply

    held = fitted if isinstance(fitted, Fitted) else None
    settings = load_settings(ApplySettings, {"fitted": "memory" if held else fitted, **options})
    applied = run_apply(data, settings, fitted=held)
    for warning in applied.warnings:
        warnings.warn(warning, stacklevel=2)
    return applied.frame


@keywords_of(SnapshotSettings)
@redacting_errors()
def snapshot(
    data: Any, fitted: Fitted | str | os.PathLike[str] | None = None, **options: Any
) -> Saved:
    """Save what a server needs for a fit's histories and joins.

    `data` holds the events so far. Pass the directory `out` to `load`.

    >>> options = {"label": "click", "history": "user", "label_delay": "30m"}
    >>> fitted = logsieve.transform.fit("clicks", out="with-history", **options)
    >>> saved = logsieve.transform.snapshot("clicks", fitted, out="snapshot")
    >>> fit = logsieve.transform.load("with-history", snapshot="snapshot")
    >>> fit.transform({"user": "nobody", "ts": "2024-05-06 12:00"})["user_past_rows_1d"]
    0.0
    """
    from logsieve.jobs.transform.main import Fitted
    from logsieve.jobs.transform.snapshot.main import run_snapshot

    held = fitted if isinstance(fitted, Fitted) else None
    settings = load_settings(SnapshotSettings, {"fitted": "memory" if held else fitted, **options})
    return run_snapshot(data, settings, fitted=held)
