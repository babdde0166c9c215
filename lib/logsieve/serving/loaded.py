"""A stored fit that adds its columns to a dict, a pandas DataFrame or an Arrow table."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from logsieve.errors import InputError, listing, suggestion
from logsieve.jobs.transform.document import JSON, check_files, damaged, folder_of, read_document
from logsieve.jobs.transform.inputs import LaterInput, later_inputs
from logsieve.jobs.transform.pipeline import Pipeline
from logsieve.kernels.arrays import Floats
from logsieve.serving.level_ops import level_step
from logsieve.serving.number_ops import number_step
from logsieve.serving.values import DistinctValues, Reader, number_level
from logsieve.store.folders import Folder, open_folder

Rows = TypeVar("Rows")
_OF_A_STEP = Reader("a step's output", LaterInput("text"))


def load(fitted: str | os.PathLike[str], supplied: Collection[str] | None) -> Loaded:
    """With `supplied` None, every derived column counts as supplied."""
    location = os.fspath(fitted)
    folder = open_folder(None, location.removesuffix(JSON) or ".")
    pipeline, files = read_document(folder, location)
    if supplied is not None:
        _refuse_sql(pipeline, [supplied] if isinstance(supplied, str) else list(supplied))
    transforms = []
    for one in pipeline.transforms:
        if (at := one.params.get("table")) is not None:
            table = _vocabulary(folder, location, folder_of(at), files[folder_of(at)])
            listed = {"levels": table["level"].to_pylist(), "values": table["value"].to_pylist()}
            one = replace(one, params=one.params | listed)
        served = {key: value for key, value in one.params.items() if not key.endswith("_folds")}
        transforms.append(replace(one, params=served))
    return Loaded(replace(pipeline, transforms=transforms))


def _vocabulary(folder: Folder, location: str, path: str, parts: list[str]) -> pa.Table:
    check_files(folder, location, {path: parts})
    read = partial(pq.read_table, columns=["level", "value"], page_checksum_verification=True)
    try:
        return pa.concat_tables(read(pa.BufferReader(folder.read(f"{path}/{n}"))) for n in parts)
    except (OSError, pa.ArrowException) as error:
        raise damaged(location, f"a file in {path} cannot be read ({error})") from None


def _refuse_sql(pipeline: Pipeline, supplied: list[str]) -> None:
    read = {name for one in pipeline.transforms for name in one.columns}
    derived = {
        name.strip(): sql for name, _, sql in (one.partition("=") for one in pipeline.derive)
    }
    needed = [
        name
        for name in derived
        if any(column.partition(".")[0] == name or column == name for column in read)
    ]
    if lacking := [name for name in needed if name not in supplied]:
        raise InputError(
            f"The fit derives {listing(lacking)} by SQL, which only Spark can run "
            f"({lacking[0]}={derived[lacking[0]]}). Pass that column in with each row, and say so "
            f"with load(..., supplied={needed!r})."
        )


class Loaded:
    """What `logsieve.transform.load` returns. It can be pickled, and shared between threads."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._types = {name: one.output_type for one in pipeline.transforms for name in one.outputs}
        self._taken = {name.casefold() for name in self._types}

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, (self._pipeline,)

    @property
    def columns(self) -> list[str]:
        """The names of the new columns."""
        return list(self._types)

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that the rows must have."""
        return list(self._readers)

    def transform(self, rows: Rows) -> Rows:
        """Return a copy of one row's dict, a DataFrame or an Arrow table, with the new columns."""
        given: Any = rows
        if isinstance(given, Mapping):
            made = self._made(given, lambda name: DistinctValues.of_value(given[name]))
            given = {**given, **{name: self._scalar(name, own) for name, own in made.items()}}
        elif isinstance(given, pa.Table | pa.RecordBatch):
            made = self._made(given.column_names, lambda name: _contiguous(given.column(name)))
            arrays = [*given.columns, *(self._array(name, own) for name, own in made.items())]
            given = type(given).from_arrays(arrays, [*given.column_names, *made])
        elif hasattr(given, "iloc") and given.ndim == 2:
            given = self._on_pandas(given)
        else:
            raise InputError(
                "transform takes one row's dict, a pandas DataFrame or an Arrow table, not a "
                f"{type(given).__name__}."
            )
        return given

    def _on_pandas(self, frame: Any) -> Any:
        import pandas as pd

        def column_of(name: Any) -> pa.Array | DistinctValues:
            own = frame[name]
            if own.ndim > 1:
                raise InputError(f"Several columns are named {name!r}. Rename one.")
            with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
                array = _contiguous(pa.array(own, from_pandas=True))
                # Arrow would take a number among times for a time, and True among floats for 1.
                is_mixed = own.dtype == object and "mixed" in pd.api.types.infer_dtype(own)
                if not is_mixed or pa.types.is_struct(array.type):
                    return array
            # Objects that no Arrow type holds are each read as in one row's dict.
            return DistinctValues(own.tolist(), np.arange(len(own)))

        made = self._made(list(frame.columns), column_of)
        columns = {name: self._array(name, own).to_pandas() for name, own in made.items()}
        return pd.concat([frame, pd.DataFrame(columns).set_axis(frame.index)], axis=1)

    @cached_property
    def _readers(self) -> dict[str, Reader]:
        inputs = later_inputs(self._pipeline)
        read = (name for one in self._pipeline.transforms for name in one.columns)
        return {name: Reader(name, inputs[name]) for name in read if name not in self._types}

    @cached_property
    def _steps(self) -> list[Callable[[Any], Any]]:
        return [
            number_step(one.op, one.params)
            if one.reads == "number"
            else level_step(one.op, one.params)
            for one in self._pipeline.transforms
        ]

    def _made(
        self, names: Collection[Any], column_of: Callable[[Any], Any]
    ) -> dict[str, Floats | DistinctValues]:
        if taken := [name for name in names if str(name).casefold() in self._taken]:
            raise InputError(f"The rows have {listing(taken)} already, which the steps would add.")
        made: dict[str, Floats | DistinctValues] = {}
        read: dict[tuple[str, str], Any] = {}

        def values(name: str, reads: str) -> Floats | DistinctValues:
            if name in made:
                return _as_read(made[name], reads)
            if (name, reads) not in read:
                reader, column = self._readers[name], _found(name, names, column_of)
                read[name, reads] = (reader.numbers if reads == "number" else reader.levels)(column)
            return read[name, reads]

        with np.errstate(all="ignore"):
            for one, step in zip(self._pipeline.transforms, self._steps, strict=True):
                outputs = step([values(name, one.reads) for name in one.columns])
                made.update(zip(one.outputs, outputs, strict=True))
        return made

    def _scalar(self, name: str, made: Floats | DistinctValues) -> Any:
        if isinstance(made, DistinctValues):
            return made.values[made.codes[0]]
        value = made.item()
        return None if value != value else int(value) if self._types[name] == "integer" else value

    def _array(self, name: str, made: Floats | DistinctValues) -> pa.Array:
        if isinstance(made, DistinctValues):
            return pa.array(made.values, pa.string()).take(made.codes)
        array = pa.array(made, from_pandas=True)
        return array.cast(pa.int64()) if self._types[name] == "integer" else array

    def __repr__(self) -> str:
        return f"<a fit that makes {listing(self.columns)} from {listing(self.inputs)}>"


def _contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _as_read(made: Floats | DistinctValues, reads: str) -> Floats | DistinctValues:
    """Return an earlier step's output in the form that a later step reads."""
    if isinstance(made, DistinctValues):
        return made if reads == "level" else _OF_A_STEP.numbers(made)
    if reads == "number":
        return made
    distinct, codes = np.unique(made, return_inverse=True)
    return DistinctValues([*map(number_level, distinct.tolist())], codes)


def _found(name: str, names: Collection[Any], column_of: Callable[[Any], Any]) -> Any:
    """Find a column by its name in any letter case, or as the field of a struct, such as a.b."""
    if name in names:
        return column_of(name)
    alike = {str(own).casefold(): own for own in names}
    top, *path = name.split(".")
    if name.casefold() in alike:
        return column_of(alike[name.casefold()])
    if path and top.casefold() in alike:
        column = column_of(alike[top.casefold()])
        try:
            for field in path:
                if isinstance(column, DistinctValues):
                    column = DistinctValues(
                        [own and own[field] for own in column.values], column.codes
                    )
                else:
                    column = pc.struct_field(column, field)
            return column
        except (KeyError, TypeError, pa.ArrowException):
            pass
    raise InputError(
        f"The rows lack the column {name!r}, which the fit needs. For a missing value, pass None."
        f"{suggestion(name, map(str, names))}"
    )
