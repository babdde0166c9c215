"""States as Arrow bytes.

A blob is an Arrow IPC stream of one row. Its `layout` column is JSON that gives the shape of the
state; every other column is a list that pools all the state's arrays of one type. Reading builds
only classes derived from `Storable`, and runs no code from the blob.
"""

import json
from collections import defaultdict
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa


class Storable:
    """Base of the dataclasses that may travel in a blob."""

    by_name: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        if Storable.by_name.setdefault(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"Two storable classes are named {cls.__name__}.")


def encode(state: Storable, compression: str | None = None) -> bytes:
    pools: dict[str, list[Any]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)

    def pooled(pool: str, array: Any) -> dict[str, Any]:
        pools[pool].append(array)
        sizes[pool] += len(array)
        return {"pool": pool, "at": [sizes[pool] - len(array), sizes[pool]]}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return pooled(f"numpy {value.dtype.char}", value.ravel()) | {"shape": value.shape}
        if isinstance(value, pa.Array):
            return pooled(f"arrow {value.type}", value)
        if isinstance(value, Storable):
            return {"class": type(value).__name__} | describe(vars(value))
        if isinstance(value, dict):
            return {"fields": {name: describe(item) for name, item in value.items()}}
        if isinstance(value, list):
            return [describe(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    columns = {"layout": pa.array([json.dumps(describe(state))], pa.large_string())}
    for pool, arrays in pools.items():
        is_numpy = pool.startswith("numpy")
        values = pa.array(np.concatenate(arrays)) if is_numpy else pa.concat_arrays(arrays)
        columns[pool] = pa.LargeListArray.from_arrays([0, len(values)], values)
    batch = pa.RecordBatch.from_pydict(columns)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def decode(blob: bytes) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    batch = pa.ipc.open_stream(blob, options=options).read_next_batch()
    pools = {name: batch.column(name).values for name in batch.schema.names[1:]}
    for name, values in pools.items():
        if name.startswith("numpy"):
            pools[name] = values.to_numpy(zero_copy_only=False)

    def build(node: dict[str, Any]) -> Any:
        if "pool" in node:
            array = pools[node["pool"]][slice(*node["at"])]
            return array.reshape(node["shape"]) if "shape" in node else array
        fields = {name: visit(item) for name, item in node["fields"].items()}
        return Storable.by_name[node["class"]](**fields) if "class" in node else fields

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(item) for item in node]
        return build(node) if isinstance(node, dict) else node

    return visit(json.loads(batch.column("layout")[0].as_py()))
