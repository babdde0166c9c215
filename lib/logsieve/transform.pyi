# Written by `python -m tests.docs.reference`. Edit the module or the options.
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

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
from logsieve.options.keywords import Items, Location, Names, Value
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

def load(
    fitted: str | os.PathLike[str],
    supplied: Collection[str] = (),
    snapshot: str | os.PathLike[str] | None = None,
    most_bytes: float = 4000000000,
) -> Loaded: ...
def fit(
    data: Any,
    transforms: Sequence[Mapping[str, Any]] | None = None,
    *,
    out: Location | None = None,
    overwrite: bool | None = None,
    columns: Names | None = None,
    categorical: Names | None = None,
    folds: int | None = None,
    unit: str | None = None,
    mlflow: str | None = None,
    seed: int | None = None,
    label: Names | None = None,
    positive: Value | None = None,
    task: Literal["classification", "regression", "ranking"] | None = None,
    weight: str | None = None,
    impressions: str | None = None,
    clicks: str | None = None,
    negative_rate: float | None = None,
    format: str | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    no_header: bool | None = None,
    multiline: bool | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: Items | None = None,
    not_missing: Items | None = None,
    json_field: Names | None = None,
    derive: Items | None = None,
    where: str | None = None,
    time: str | None = None,
    history: Items | None = None,
    history_window: Names | None = None,
    history_refresh: str | None = None,
    label_delay: str | None = None,
    label_time: str | None = None,
    join: Items | None = None,
    reader: Literal["auto", "direct", "general"] | None = None,
    master: str | None = None,
    shards: int | None = None,
    config: Location | None = None,
) -> Fitted: ...
def apply(
    data: Any,
    fitted: Fitted | str | os.PathLike[str] | None = None,
    *,
    out: Location | None = None,
    overwrite: bool | None = None,
    out_of_fold: bool | None = None,
    master: str | None = None,
    format: str | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    no_header: bool | None = None,
    multiline: bool | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: Items | None = None,
    not_missing: Items | None = None,
    json_field: Names | None = None,
    derive: Items | None = None,
    where: str | None = None,
    time: str | None = None,
    join: Items | None = None,
    config: Location | None = None,
) -> DataFrame: ...
def snapshot(
    data: Any,
    fitted: Fitted | str | os.PathLike[str] | None = None,
    *,
    out: Location | None = None,
    overwrite: bool | None = None,
    master: str | None = None,
    format: str | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    no_header: bool | None = None,
    multiline: bool | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: Items | None = None,
    not_missing: Items | None = None,
    json_field: Names | None = None,
    derive: Items | None = None,
    where: str | None = None,
    time: str | None = None,
    join: Items | None = None,
    config: Location | None = None,
) -> Saved: ...
