"""Publishes into Spark's catalog: `table:db.prefix` stands for db.prefix_features, and so on.

The work area is in the catalog too, as tables named `prefix__<entry>`, because a run may have no
access to the database's files. No table is ever renamed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from urllib.parse import quote, unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.catalog import Database
from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from logsieve import session
from logsieve.columns.spec import backticked
from logsieve.errors import InputError, listing, shortened
from logsieve.store.loading import FORMAT_VERSION, from_parquet, require_known_format, to_parquet
from logsieve.store.publisher import WORK_ENTRY, Publisher, Record, require_overwrite

_OUT = re.compile(r"table:\s*((?:\w+\.){0,2})(\w+)\s*", re.ASCII)


class TableCatalog(Publisher):
    """One run's tables. A table property names the owner, and no other table is ever changed."""

    def __init__(
        self, spark: SparkSession | None, out: str, names: Iterable[str], overwrite: bool
    ) -> None:
        super().__init__(out, "result tables")
        if not (parts := _OUT.fullmatch(out)):
            raise InputError(
                f"--out must be table:db.prefix, in letters, digits and _, not {out!r}."
            )
        if spark is None:
            raise InputError(f"Writing to {out} takes a running Spark session.")
        self._spark, self._names, self._overwrite = spark, list(names), overwrite
        self._prefix = self._owner = parts[2].lower()
        database = parts[1].rstrip(".") or spark.catalog.currentDatabase()
        self._database = ".".join(map(backticked, database.split(".")))

    def stage_tables(self, tables: Mapping[str, pa.Table], date: str | None = None) -> None:
        """Catalog operations are slow, so one staged table holds them all, as Parquet files."""
        contents = pa.array([to_parquet(table) for table in tables.values()], pa.binary())
        files = pa.table({"name": pa.array(tables, pa.string()), "file": contents})
        self._replace(f"_stage_{self._id}", session.frame_of(self._spark, files).coalesce(1))

    def read_tables(self, date: str | None) -> dict[str, pa.Table]:
        """Return a complete run's tables. Of nights, they are those of `date` or the newest."""
        if "runs" not in self._tables():
            raise InputError(f"{self.out} holds no complete run: it has no table `runs`.")
        runs = self._spark.table(self._name("runs"))
        if "date" in runs.columns:
            date = date or runs.selectExpr("string(max(date))").collect()[0][0]

        def read(table: str) -> pa.Table:
            frame = self._spark.table(self._name(table))
            frame = (
                frame.where(frame["date"].cast("string") == date).drop("date") if date else frame
            )
            return session.table_of(frame)

        if not (found := read("runs").to_pylist()):
            raise InputError(f"{self.out} holds no complete night of {date}.")
        require_known_format(found[0]["format_version"], self.out)
        return {table: read(table) for table in found[0]["tables"]}

    def _check(self) -> list[str]:
        """Also return the tables that earlier runs wrote."""
        present, own = self._tables(), self._own_tables()
        if taken := sorted(set(self._names) & set(present) - set(own)):
            names = listing(map(self._unqualified, taken))
            raise InputError(f"This job did not write the tables {names}. Choose another --out.")
        if "runs" in own:
            require_overwrite(self.out, self._overwrite)
        return own

    def _install(self, stage: str, record: Record) -> None:
        files = {row[0]: row[1] for row in self._sql(f"SELECT * FROM {self._name('_' + stage)}")}
        for table in sorted(self._own_tables(), key=lambda table: table != "runs"):
            if table == "runs" or table not in files:
                self._require_claim()
                self._remove(table, record)
        for table in sorted(files, key=lambda table: table == "runs"):
            frame = session.frame_of(self._spark, from_parquet(files[table])).coalesce(1)
            self._require_claim()
            self._write(table, frame, record)

    def _remove(self, table: str, record: Record) -> None:
        self._sql(f"DROP TABLE IF EXISTS {self._name(table)}")

    def _write(self, table: str, frame: DataFrame, record: Record) -> None:
        self._replace(table, frame)

    def _replace(self, table: str, frame: DataFrame) -> None:
        """A table whose columns stay the same is overwritten, and so keeps its grants."""
        name, exists = self._name(table), table in self._tables()
        if exists and self._spark.table(name).dtypes != frame.dtypes:
            self._sql(f"DROP TABLE {name}")
            exists = False
        # Delta and Iceberg create and fill a table in one commit. If a plain table's CREATE AS were
        # killed, its files would block the name.
        if not exists and self._provider in ("", "delta", "iceberg"):
            self._sql(f"{self._creation(table)} AS SELECT * FROM {{rows}}", rows=frame)
            return
        if not exists:
            self._sql(self._creation(table, f"({_declared(frame.schema)})"))
        self._sql(f"INSERT OVERWRITE TABLE {name} SELECT * FROM {{rows}}", rows=frame)

    def _creation(self, table: str, columns: str = "", layout: str = "", note: str = "") -> str:
        properties = {"owner": self._owner, "owner_hex": self._owner.encode().hex()}
        properties["format_version"] = str(FORMAT_VERSION)
        if note:
            properties["note"] = quote(note)
        listed = ", ".join(f"'logsieve.{key}' = '{value}'" for key, value in properties.items())
        using = f"USING {self._provider}" if self._provider else ""
        return (
            f"CREATE TABLE {self._name(table)} {columns} {using} {layout} TBLPROPERTIES ({listed})"
        )

    @cached_property
    def _provider(self) -> str:
        """Return the format of new tables, or "" to leave it to the catalog.

        The session's own catalog must be told, or Spark 3.5 would create Hive text tables.
        """
        if self._described.catalog != "spark_catalog":
            return ""
        default = str(self._spark.conf.get("spark.sql.sources.default")).lower()
        return "parquet" if default in ("csv", "json", "text") else default

    @cached_property
    def _described(self) -> Database:
        self._tables()  # This reports a database that does not exist.
        return self._spark.catalog.getDatabase(self._database)

    def _own_tables(self) -> list[str]:
        return [table for table in self._tables() if not _is_entry(table) and self._is_own(table)]

    def _is_own(self, table: str) -> bool:
        """Spark hides a property that has "url" or "token" in it, as "hourly" has. Hex has none."""
        properties = self._properties(table)
        require_known_format(int(properties.get("logsieve.format_version", 0)), self.out)
        if owner := properties.get("logsieve.owner_hex"):
            return owner == self._owner.encode().hex()
        owner = properties.get("logsieve.owner", "")
        return (self._hidden_owner(table) if "(redacted)" in owner else owner) == self._owner

    def _hidden_owner(self, table: str) -> str | None:
        """Tell from its name and columns who wrote a table of a release without `owner_hex`."""
        columns = set(self._spark.table(self._name(table)).columns)
        is_result = {"run_id", "label", "segment"} <= columns
        if not table:
            return None if is_result else f"{self._prefix} rows"
        longer_prefixes = [one[:-4] for one in self._tables() if one.endswith("_runs")]
        if not is_result or table.startswith(tuple(longer_prefixes)):
            return None
        return f"{self._prefix} nightly" if "date" in columns else self._prefix

    def _properties(self, table: str) -> dict[str, str]:
        return dict(self._sql(f"SHOW TBLPROPERTIES {self._name(table)}"))

    def _tables(self) -> list[str]:
        """List what follows `prefix_` in the tables' names. The table `prefix` itself is ""."""
        rows = self._sql(f"SHOW TABLES IN {self._database} LIKE '{self._prefix}*'")
        names = [row.tableName for row in rows if not row.isTemporary]
        found = (re.fullmatch(f"{self._prefix}(?:_(.+))?", name) for name in names)
        return [match[1] or "" for match in found if match]

    def _unqualified(self, table: str) -> str:
        return f"{self._prefix}_{table}" if table else self._prefix

    def _name(self, table: str) -> str:
        return f"{self._database}.{backticked(self._unqualified(table))}"

    def _sql(self, statement: str, **frames: DataFrame) -> list[Row]:
        try:
            with _unexpanded(self._spark) if "${" in statement else nullcontext():
                return self._spark.sql(statement, None, **frames).collect()
        except (PySparkException, Py4JJavaError) as failure:
            text = str(failure)
            cause = shortened(" ".join(text.split("SQLSTATE")[0].split()), 400)
            # Spark reports every failure of Hive's metastore as an AnalysisException.
            if isinstance(failure, AnalysisException) and "HiveException" not in text:
                raise InputError(f"Cannot write to {self.out}: {cause}") from None
            roots = re.findall(r"Caused by: (.+)", text)
            raise OSError(shortened(roots[-1], 400) if roots else cause) from failure

    def _entries(self) -> list[str]:
        return [table[1:] for table in self._tables() if _is_entry(table)]

    def _read_entry(self, name: str) -> str:
        return unquote(self._properties(f"_{name}")["logsieve.note"])

    def _write_entry(self, name: str, text: str) -> None:
        self._sql(self._creation(f"_{name}", "(unused int)", note=text))

    def _delete_entry(self, name: str) -> None:
        # Iceberg keeps a dropped table's files unless it is told to purge them.
        is_stage = name.startswith("stage_") and name in self._entries()
        purge = is_stage and "iceberg" in self._properties(f"_{name}").get("format", "")
        self._sql(f"DROP TABLE IF EXISTS {self._name('_' + name)} {'PURGE' if purge else ''}")


class RowCatalog(TableCatalog):
    """The rows of `transform apply`. Here `table:db.name` is the whole name of one table."""

    def __init__(self, spark: SparkSession, out: str, kind: str, overwrite: bool) -> None:
        super().__init__(spark, out, [""], overwrite)
        self.kind, self._owner = kind, f"{self._prefix} rows"

    def stage_rows(self, frame: DataFrame) -> None:
        """Spark's own error is left to the caller, since a mistake in the input may cause it."""
        self._sql(self._creation(f"_stage_{self._id}", f"({_declared(frame.schema)})"))
        frame.write.insertInto(self._name(f"_stage_{self._id}"))

    def read_rows(self, like: DataFrame) -> DataFrame:
        return self._spark.table(self._name(""))

    def _check(self) -> list[str]:
        if own := super()._check():
            require_overwrite(self.out, self._overwrite)
        return own

    def _install(self, stage: str, record: Record) -> None:
        self._replace("", self._spark.table(self._name(f"_{stage}")))


class NightCatalog(TableCatalog):
    """The tables of `nightly`, partitioned by `date`."""

    def __init__(self, spark: SparkSession, out: str, names: Iterable[str]) -> None:
        super().__init__(spark, out, names, overwrite=True)
        self.kind, self._owner = "nightly tables", f"{self._prefix} nightly"

    def default_states(self) -> str:
        """The default folder for daily states: `_<prefix>_states` in the database's location."""
        if not (home := self._described.locationUri):
            raise InputError(f"The database of {self.out} has no location. Name one with --states.")
        return f"{unquote(home).rstrip('/')}/_{self._prefix}_states"

    def _remove(self, table: str, record: Record) -> None:
        self._write(table, self._spark.range(0).select(), record)

    def _write(self, table: str, frame: DataFrame, record: Record) -> None:
        """Overwrite a static partition, since a dynamic overwrite with no rows keeps the old ones.

        Columns are matched by name, and those that an earlier release's table lacks are added.
        """
        name = self._name(table)
        if table not in self._tables():
            declared = f"({_declared(frame.schema)}, `date` date)"
            self._sql(self._creation(table, declared, "PARTITIONED BY (`date`)"))
        columns = [column for column in self._spark.table(name).columns if column != "date"]
        if added := [field for field in frame.schema if field.name not in columns]:
            self._sql(f"ALTER TABLE {name} ADD COLUMNS ({_declared(added)})")
            columns += [field.name for field in added]
        values = ", ".join(f"`{one}`" if one in frame.columns else "NULL" for one in columns)
        self._sql(
            f"INSERT OVERWRITE TABLE {name} PARTITION (`date` = '{record['date']}') "
            f"SELECT {values} FROM {{rows}}",
            rows=frame,
        )


@contextmanager
def _unexpanded(spark: SparkSession) -> Iterator[None]:
    """Spark expands ${env:HOME} even in a column's quoted name, and SQL has no escape for it."""
    setting = "spark.sql.variable.substitute"
    before = spark.conf.get(setting) or "true"
    spark.conf.set(setting, "false")
    try:
        yield
    finally:
        spark.conf.set(setting, before)


def _is_entry(table: str) -> bool:
    return bool(re.fullmatch(f"_{WORK_ENTRY}", table))


def _declared(fields: Iterable[StructField]) -> str:
    return ", ".join(f"{backticked(field.name)} {_type(field.dataType)}" for field in fields)


def _type(kind: DataType) -> str:
    """Like `simpleString`, but with the names of nested fields quoted."""
    if isinstance(kind, StructType):
        return (
            f"struct<{', '.join(f'{backticked(one.name)}: {_type(one.dataType)}' for one in kind)}>"
        )
    if isinstance(kind, ArrayType):
        return f"array<{_type(kind.elementType)}>"
    if isinstance(kind, MapType):
        return f"map<{_type(kind.keyType)}, {_type(kind.valueType)}>"
    return kind.simpleString()
