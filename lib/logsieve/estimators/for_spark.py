"""A transformer and a selector for Spark ML. A `Pipeline` or `PipelineModel` saves and loads them.

Saved stages name their class, so each goes by its public name in `logsieve.transform`.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame

from logsieve.api import screen
from logsieve.errors import InputError
from logsieve.estimators.feature_paths import holder_of, leaves_of, named
from logsieve.jobs.screen.main import kept_columns
from logsieve.jobs.transform import storage
from logsieve.jobs.transform.main import Fitted, run_apply, run_fit
from logsieve.jobs.transform.options import ApplySettings, FitSettings
from logsieve.options.loading import load_settings
from logsieve.redaction import redacting_errors

_PART = "logsieve_part_"


class _Stage(Params):
    options: Param[dict[str, Any]] = Param(Params._dummy(), "options", "logsieve's options")

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._set(options=options)

    @property
    def _options(self) -> dict[str, Any]:
        return dict(self.getOrDefault(self.options))


class SparkTransformer(_Stage, Estimator[Any], DefaultParamsReadable[Any], DefaultParamsWritable):
    """Takes the steps and the options of `logsieve.transform.fit`."""

    __module__ = "logsieve.transform"

    def __init__(
        self, transforms: Sequence[Mapping[str, Any]] | None = None, **options: Any
    ) -> None:
        super().__init__(transforms=transforms, **options)

    @redacting_errors()
    def _fit(self, dataset: DataFrame) -> SparkTransformerModel:
        model = SparkTransformerModel()
        model.fitted = run_fit(dataset, load_settings(FitSettings, self._options))
        return model


class SparkTransformerModel(_Stage, Model, DefaultParamsReadable[Any], DefaultParamsWritable):
    """Adds the fit's columns as `apply` does, so the rows of the fit are held out."""

    __module__ = "logsieve.transform"
    fitted: Fitted

    def _transform(self, dataset: DataFrame) -> DataFrame:
        applied = run_apply(dataset, ApplySettings(fitted="memory"), fitted=self.fitted, fills=True)
        for warning in applied.warnings:
            warnings.warn(warning, stacklevel=2)
        return applied.frame

    def write(self) -> _FitWriter:
        return _FitWriter(self)

    @classmethod
    def read(cls) -> _FitReader:
        return _FitReader(cls)


class _FitWriter(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        model: Any = self.instance
        model.fitted.write(f"{path}/fitted")


class _FitReader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        model, spark = super().load(path), self.sparkSession
        model.fitted = Fitted(storage.load(spark, f"{path}/fitted"), spark)
        return model


class SparkSelector(_Stage, Estimator[Any], DefaultParamsReadable[Any], DefaultParamsWritable):
    """Takes the options of `logsieve.screen`, and `top` to keep at most so many features.

    With `outputCol`, its model assembles the kept features, which must be numbers, as a vector.
    """

    __module__ = "logsieve.transform"

    def _fit(self, dataset: DataFrame) -> SparkSelectorModel:
        options = self._options
        top, vector = options.pop("top", None), options.pop("outputCol", None)
        features = screen(dataset, **options).features
        leaves = leaves_of(dataset.schema)
        holders = {name: leaf for name in features.feature if (leaf := holder_of(name, leaves))}
        kept = kept_columns(features, holders)[:top]
        unwanted = {leaf.name for leaf in holders.values()} - {holders[name].name for name in kept}
        wanted = {leaf.top for leaf in leaves if leaf.name not in unwanted}
        dropped = [name for name in dataset.columns if name not in wanted]
        return SparkSelectorModel(kept=kept, dropped=dropped, outputCol=vector)


class SparkSelectorModel(_Stage, Model, DefaultParamsReadable[Any], DefaultParamsWritable):
    """Drops the screened columns of which nothing was kept. A vector or a struct stays whole."""

    __module__ = "logsieve.transform"

    @property
    def columns(self) -> list[str]:
        """The kept features, strongest first, such as `age`, `user.age` or `emb[3]`."""
        return list(self._options["kept"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        vector, dropped = self._options["outputCol"], self._options["dropped"]
        others = [named(name) for name in dataset.columns if name not in (*dropped, vector)]
        if not vector:
            return dataset.select(*others)
        leaves, parts = leaves_of(dataset.schema), {}
        for place, name in enumerate(self.columns):
            if not (leaf := holder_of(name, leaves)):
                raise InputError(f"The rows lack {name!r}, which the selector kept.")
            # The assembler reads its names as SQL, and passes them on to the vector's metadata.
            is_plain = name.isidentifier() and name != vector
            parts[name if is_plain else f"{_PART}{place}"] = leaf.part(name)
        made = [part.alias(name) for name, part in parts.items() if name.startswith(_PART)]
        assembler = VectorAssembler(inputCols=[*parts], outputCol=vector, handleInvalid="keep")
        return assembler.transform(dataset.select(*others, *made)).select(*others, named(vector))
