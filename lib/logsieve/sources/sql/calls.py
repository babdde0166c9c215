"""The Python functions that a query calls, where SQL cannot do the work. Executors run them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from logsieve.columns.decode import read_coded
from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse
from logsieve.state.periods import as_seconds


@dataclass(frozen=True)
class Call:
    """A function of the columns `arguments`. Its arrays become the struct column `result`."""

    function: Callable[..., Mapping[str, pa.Array]]
    arguments: Sequence[str]
    result: str


def with_results(
    kept: Sequence[str], calls: Sequence[Call], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        made = batch.select(kept)
        for call in calls:
            fields = call.function(*(batch.column(slot) for slot in call.arguments))
            struct = pa.StructArray.from_arrays(list(fields.values()), list(fields))
            made = made.append_column(call.result, struct)
        yield made


def written_seconds(form: str, numbers: pa.Array) -> dict[str, pa.Array]:
    """Read numbers such as 20240601 as dates. Any that spells none gives NaN."""
    return {"seconds": pa.array(as_seconds(numbers.to_numpy(zero_copy_only=False), form))}


def parsed(column: Column, texts: pa.Array) -> dict[str, pa.Array]:
    """Read texts as the scan does. `whole` is meaningful only where `spelling` is INTEGER."""
    column = replace(column, from_text=True, decoded=False)
    coded = read_coded(pa.table({column.slot: texts}), column)
    found = parse(coded.keys, column)
    is_whole = found.spelling == Spelling.INTEGER
    # Parsed apart from the fractions, which would turn long integers into doubles.
    whole = np.zeros(len(coded.keys), np.int64)
    whole[is_whole] = parse(coded.keys.filter(is_whole), column).values
    fields = {"number": found.floats(), "whole": whole, "spelling": found.spelling.astype(np.int64)}
    return {name: pa.array(values[coded.codes]) for name, values in fields.items()}
