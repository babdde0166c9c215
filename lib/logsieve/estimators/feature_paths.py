"""Finds a screened feature, such as `user.age` or `emb[3]`, in a Spark DataFrame's own columns."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from logsieve.columns.spec import backticked


@dataclass(frozen=True)
class Leaf:
    """A column that is no struct, or a field of one, under the name that the screen gives it."""

    name: str
    # The DataFrame's column that holds it.
    top: str
    value: Column
    type: DataType

    def holds(self, feature: str) -> bool:
        has_dimensions = isinstance(self.type, ArrayType | MapType) or self._is_vector
        is_dimension = feature.startswith(f"{self.name}[") and feature.endswith("]")
        return feature == self.name or (has_dimensions and is_dimension)

    def part(self, feature: str) -> Column:
        """As in the screen, an absent index is 0, and an absent key is missing."""
        if feature == self.name:
            return self.value
        key = feature[len(self.name) + 1 : -1]
        if isinstance(self.type, MapType):
            return F.try_element_at(self.value, F.lit(key).cast(self.type.keyType))
        values, place = self.value, F.lit(int(key))
        if self._is_vector:
            stored = F.unwrap_udt(self.value)
            sparse = F.array_position(stored["indices"], int(key)).cast("int") - 1
            values, place = stored["values"], F.coalesce(sparse, place)
        is_listed = (place >= 0) & (place < F.size(values))
        return F.when(is_listed, F.get(values, place)).otherwise(0.0)

    @property
    def _is_vector(self) -> bool:
        return self.type.simpleString() == "vector"


def leaves_of(schema: StructType) -> list[Leaf]:
    def under(leaf: Leaf) -> Iterator[Leaf]:
        if not isinstance(leaf.type, StructType):
            yield leaf
            return
        for field in leaf.type.fields:
            name, value = f"{leaf.name}.{field.name}", leaf.value.getField(field.name)
            yield from under(Leaf(name, leaf.top, value, field.dataType))

    tops = (Leaf(one.name, one.name, named(one.name), one.dataType) for one in schema.fields)
    return [leaf for top in tops for leaf in under(top)]


def holder_of(feature: str, leaves: list[Leaf]) -> Leaf | None:
    holders = [leaf for leaf in leaves if leaf.holds(feature)]
    return max(holders, key=lambda leaf: len(leaf.name), default=None)


def named(name: str) -> Column:
    """Spark would read a dot in the name as a struct's field."""
    return F.col(backticked(name))
