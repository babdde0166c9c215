"""Tells rows apart by hashes of their values, which are the same in every file format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame

from logsieve import session
from logsieve.jobs.transform.pipeline import HeldOut, Input
from logsieve.jobs.transform.sql.columns import kind_in
from logsieve.measures.copies import copies_in
from logsieve.sources.log import Log
from logsieve.sources.sql.column import SqlColumn
from logsieve.sources.sql.query import Query
from logsieve.sources.text.guessing import MISSING_MARKERS
from logsieve.state.copies import SAMPLED_ROWS, Fingerprints

# Equal rows are common from this share of the rows on.
_COMMON = 0.1
# So many equal rows are no copies of one event.
CROWD = 100


class Identity:
    """Builds the SQL that reads a log's identifying columns as the fit read them."""

    def __init__(self, log: Log, held: HeldOut, query: Query) -> None:
        self._log, self._held, self._query = log, held, query
        self._types = dict(log.frame.dtypes)
        self._columns: dict[tuple[str, str], SqlColumn] = {}

    def column(self, name: str, read: Input | None = None) -> SqlColumn:
        read = read or self._held.inputs[name]
        if (name, read.kind) not in self._columns:
            spec = self._log.single(name, "--fitted")
            # A text file cannot tell these from a missing value, so no format may.
            usual = MISSING_MARKERS if spec.from_text or spec.type == "text" else ()
            spec = replace(spec, missing=tuple(dict.fromkeys([*read.missing, *usual])))
            sql_type, kind = self._types[spec.slot], kind_in(self._log, spec, read.kind)
            self._columns[name, read.kind] = SqlColumn(self._query, spec, sql_type, kind)
        return self._columns[name, read.kind]

    def hash_of(self, name: str) -> str:
        """Hash a value as it is usually spelled, since another file may hold it as text.

        Fractions count as float32 and times as whole seconds, since exports lose the rest.
        """
        column, let = self.column(name), self._query.let
        if column.kind == "text":
            return let(f"xxhash64(trim({column.as_level()}))")
        x = column.as_number()
        if column.kind == "boolean":
            return let(f"xxhash64(string({x} = 1))")
        if column.kind == "time":
            x = let(f"if(abs({x}) < 1e12D, floor({x}), null)")
            since = f"make_dt_interval(int({x} div 86400), 0, 0, int({x} % 86400))"
            written = f"string(timestamp_ntz'1970-01-01 00:00:00' + {since})"
            return let(f"xxhash64(replace({written}, ' 00:00:00', ''))")
        return let(f"if({x} <> rint({x}), xxhash64(float({x})), xxhash64({column.as_level()}))")

    def key(self, names: Sequence[str]) -> str:
        return self._query.let(key_of([*map(self.hash_of, names)]))

    def instant(self, time: str) -> str:
        """Return a number that grows with the time. Text that is no date gives null."""
        read = self._held.inputs[time]
        read = replace(read, kind="time") if read.kind == "text" else read
        return self._query.let(f"floor({self.column(time, read).as_number()})")

    def narrow(self, names: Sequence[str], **selected: str) -> DataFrame:
        """Return only these expressions of the named columns."""
        unread = set(self._log.frame.columns) - {self._log.single(n, "").slot for n in names}
        frame = self._query.frame(unread)
        return frame.selectExpr(*(f"{sql} as {name}" for name, sql in selected.items()))


def key_of(hashes: Sequence[str]) -> str:
    return f"xxhash64({', '.join(hashes)})"


def are_alike(rows: DataFrame, hashes: Sequence[str]) -> bool:
    """Whether many of the fit's rows are equal in these columns without being copies of an event.

    A new row may then equal one of them too.
    """
    keyed = rows.selectExpr(f"{key_of(hashes)} as key", *hashes, "label")
    sums = ["n", "if(n > 1, n, 0)", f"if(n > 1 and (n % 2 = 1 or n >= {CROWD}), n, 0)"]
    sizes = keyed.groupBy("key").count().withColumnRenamed("count", "n")
    [(count, repeated, unpaired)] = sizes.selectExpr(*(f"nvl(sum({s}), 0)" for s in sums)).collect()
    # Chance does not give rows only in pairs, as a second delivery of a log does.
    if repeated <= _COMMON * count or unpaired < 0.01 * repeated:
        return False
    first = session.table_of(keyed.orderBy("key").limit(SAMPLED_ROWS + 1))
    keys, *values = (column.to_numpy() for column in first.columns)
    drawn = Fingerprints(
        SAMPLED_ROWS, SAMPLED_ROWS, 2**63 - 1, keys, np.column_stack(values).astype(np.uint32)
    )
    return copies_in(drawn.cut_to(SAMPLED_ROWS), count) is None
