"""Feature transforms: fit once, apply anywhere. docs/reference/transforms.md lists the ops."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame

from logsieve.jobs.transform.main import Fitted, run_apply, run_fit
from logsieve.jobs.transform.options import ApplySettings, FitSettings
from logsieve.options.loading import load_settings

__all__ = ["Fitted", "apply", "fit"]


def fit(data: Any, transforms: Sequence[Mapping[str, Any]] | None = None, **options: Any) -> Fitted:
    """Learn a list of transforms from a log.

    `data` is whatever `logsieve.screen` takes. `transforms` are steps such as
    `{"op": "scale", "columns": ["age"]}`; `config="transforms.yaml"` may give them instead. The
    options are those of `logsieve transform fit --help`, with underscores.

    Raises one `InputError` that lists every mistake in the steps, before any scan.
    """
    return run_fit(data, load_settings(FitSettings, {"transforms": transforms, **options}))


def apply(
    data: Any, fitted: Fitted | str | os.PathLike[str] | None = None, **options: Any
) -> DataFrame:
    """Return the log with the fitted columns added, as a Spark DataFrame.

    `fitted` is what `fit` returned, or a directory that it wrote. The options are those of
    `logsieve transform apply --help`; with `out`, the rows are also written there as Parquet.
    Joins with large vocabularies change the order of the rows.
    """
    held = fitted if isinstance(fitted, Fitted) else None
    settings = load_settings(ApplySettings, {"fitted": "memory" if held else fitted, **options})
    applied = run_apply(data, settings, fitted=held)
    for warning in applied.warnings:
        warnings.warn(warning, stacklevel=2)
    return applied.frame
