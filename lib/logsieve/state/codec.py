"""Turns states into Arrow bytes and back, in a form that does not depend on Python names.

A class declares its stored form where it is defined:

    @dataclass(frozen=True)
    class Counts(Storable, tag="Counts"):
        rows: int

The tag stands for the class in users' files, so it never changes. The class itself may be renamed
or moved freely. To rename the field `rows` to `total`, keep its stored name:

    class Counts(Storable, tag="Counts", stored_names={"total": "rows"}):

To add or remove a field, or to change what one means, raise the version and add a migration:

    def _add_weight(fields: Fields) -> Fields:
        return fields | {"weight": float(fields["rows"])}

    class Counts(Storable, tag="Counts", version=2, migrations={1: _add_weight}):

A blob is an Arrow IPC stream of one row. Its `layout` column is JSON that gives the shape of the
state; every other column is a list that pools all the state's arrays of one type. Reading builds
only classes derived from `Storable`, and neither runs code nor imports a module that a blob names.
A class is known once its module is imported, so a job's module must import the states that the job
reads. An executor imports that module when it receives the job.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from logsieve.errors import InputError
from logsieve.kernels.arrays import KEPT_POOL

# A state's values by their stored names. The states nested in them are already up to date.
Fields = dict[str, Any]
Migration = Callable[[Fields], Fields]


@dataclass(frozen=True)
class StoredForm:
    """How one class appears in a blob."""

    tag: str
    version: int
    # The stored name of each field that has another name in Python.
    stored_names: Mapping[str, str]
    # For each earlier version, the function that turns its fields into those of the next version.
    migrations: Mapping[int, Migration]

    def to_stored(self, attributes: dict[str, Any]) -> Fields:
        """Return an object's attributes under their stored names."""
        if not self.stored_names:
            return attributes
        return {self.stored_names.get(name, name): item for name, item in attributes.items()}

    def from_stored(self, fields: Fields, version: int) -> dict[str, Any]:
        """Migrate fields that were stored at `version`, and return them by their Python names."""
        for earlier in range(version, self.version):
            fields = self.migrations[earlier](fields)
        if not self.stored_names:
            return fields
        python_names = {stored: name for name, stored in self.stored_names.items()}
        return {python_names.get(name, name): item for name, item in fields.items()}


class Encodable(Protocol):
    """A `Storable`, as a protocol that other protocols can extend."""

    stored_form: ClassVar[StoredForm]


class Storable:
    """The base of every dataclass that may travel in a blob. The module's docstring shows how."""

    stored_form: ClassVar[StoredForm]

    def __init_subclass__(
        cls,
        *,
        tag: str,
        version: int = 1,
        stored_names: Mapping[str, str] | None = None,
        migrations: Mapping[int, Migration] | None = None,
    ) -> None:
        super().__init_subclass__()
        cls.stored_form = StoredForm(tag, version, stored_names or {}, migrations or {})
        if set(cls.stored_form.migrations) != set(range(1, version)):
            raise TypeError(f"{tag!r} needs one migration from each version below {version}.")
        # A module that is imported a second time declares the same class again.
        known = _CLASS_BY_TAG.setdefault(tag, cls)
        if (known.__module__, known.__qualname__) != (cls.__module__, cls.__qualname__):
            raise TypeError(f"The tag {tag!r} is taken by {known.__module__}.{known.__qualname__}.")


_CLASS_BY_TAG: dict[str, type[Storable]] = {}
# The types that JSON holds as they are.
_PLAIN = {int, float, str, bool, type(None)}


def encode(state: Encodable, compression: str | None = None) -> bytes:
    """Return the state as a blob. `compression` is one that Arrow knows, such as "zstd"."""
    return encoded(state, compression)[0].as_py()


def encoded(state: Encodable, compression: str | None = None) -> pa.Array:
    """Return an array that holds the state's blob. This spares a large blob two copies."""
    pools: dict[str, list[Any]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)

    def pooled(pool: str, array: Any) -> dict[str, Any]:
        pools[pool].append(array)
        start = sizes[pool]
        sizes[pool] = end = start + len(array)
        return {"pool": pool, "at": [start, end]}

    def fields_of(items: dict[str, Any]) -> dict[str, Any]:
        return {name: v if type(v) in _PLAIN else describe(v) for name, v in items.items()}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return pooled(f"numpy {value.dtype.char}", value.ravel()) | {"shape": value.shape}
        if form := getattr(value, "stored_form", None):
            node = {"class": form.tag, "fields": fields_of(form.to_stored(vars(value)))}
            return node if form.version == 1 else node | {"version": form.version}
        if isinstance(value, dict):
            return {"fields": fields_of(value)}
        if isinstance(value, list):
            return [describe(item) for item in value]
        if isinstance(value, pa.Array):
            return pooled(f"arrow {value.type}", value)
        return value.item() if isinstance(value, np.generic) else value

    columns = {"layout": pa.array([json.dumps(describe(state))], pa.large_string())}
    for pool, arrays in pools.items():
        is_numpy = pool.startswith("numpy")
        values = pa.array(np.concatenate(arrays)) if is_numpy else pa.concat_arrays(arrays)
        columns[pool] = pa.LargeListArray.from_arrays([0, len(values)], values)
    batch = pa.RecordBatch.from_pydict(columns)
    # Room for all of it, since a stream that grows copies itself each time.
    room = pa.allocate_buffer(int(1.01 * batch.get_total_buffer_size()) + 1024 * len(columns))
    sink = pa.FixedSizeBufferWriter(room)
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    offsets = pa.array([0, sink.tell()], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, room.slice(0, sink.tell())])


def decode(blob: bytes | pa.Buffer) -> Any:
    """Return the state in a blob, migrated to the current version of each class."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    batch = pa.ipc.open_stream(blob, options=options, memory_pool=KEPT_POOL).read_next_batch()
    pools = {name: batch.column(name).values for name in batch.schema.names[1:]}
    for name, values in pools.items():
        if name.startswith("numpy"):
            pools[name] = values.to_numpy(zero_copy_only=False)

    def build(node: Any) -> Any:
        if not isinstance(node, dict):
            return [build(item) for item in node] if isinstance(node, list) else node
        if "pool" in node:
            array = pools[node["pool"]][slice(*node["at"])]
            return array.reshape(node["shape"]) if "shape" in node else array
        fields = {name: v if type(v) in _PLAIN else build(v) for name, v in node["fields"].items()}
        if "class" not in node:
            return fields
        return _restore(node["class"], node.get("version", 1), fields)

    return build(json.loads(batch.column("layout")[0].as_py()))


def _restore(tag: str, version: int, fields: Fields) -> Storable:
    cls = _CLASS_BY_TAG.get(tag)
    if cls is None:
        raise InputError(
            f"The stored data holds a state of the unknown kind {tag!r}. A newer logsieve may have "
            "stored it. Upgrade to read it."
        )
    form = cls.stored_form
    if version > form.version:
        raise InputError(
            f"The state {tag!r} was stored at version {version} by a newer logsieve, and this one "
            f"reads up to version {form.version}. Upgrade to read it."
        )
    return cls(**form.from_stored(fields, version))
