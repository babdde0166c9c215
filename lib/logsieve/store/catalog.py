"""Result tables in Spark's catalog: `table:db.prefix` stands for db.prefix_features, and so on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from logsieve import session
from logsieve.errors import InputError, listing, shortened
from logsieve.store.results import FORMAT_VERSION

_OUT = re.compile(r"table:\s*((?:\w+\.){0,2})(\w+)\s*", re.ASCII)
_STAGED = "__staged"


class Catalog:
    """A table's properties say whose it is, and only this prefix's own are ever changed."""

    def __init__(self, spark: SparkSession | None, out: str, dated: bool = False) -> None:
        if not (parts := _OUT.fullmatch(out)):
            raise InputError(
                f"--out must be table:db.prefix, in letters, digits and _, not {out!r}."
            )
        if spark is None:
            raise InputError(f"Writing to {out} takes a running Spark session.")
        self._spark, self._out, self._prefix = spark, out, parts[2].lower()
        database = parts[1].rstrip(".") or spark.catalog.currentDatabase()
        self._database = ".".join(f"`{part}`" for part in database.split("."))
        self._owner = self._prefix + " nightly" * dated

    def _name(self, table: str) -> str:
        return f"{self._database}.`{self._prefix}_{table}`"

    def _own_tables(self, wanted: Iterable[str]) -> list[str]:
        """The tables that earlier runs wrote. Refuses if any other has a wanted name."""
        with self._failures():
            listed = self._spark.sql(f"SHOW TABLES IN {self._database} LIKE '{self._prefix}_*'")
            present = [r[1][len(self._prefix) + 1 :] for r in listed.collect() if not r[2]]
            own = [table for table in present if self._is_own(table)]
        foreign = set(present) - set(own)
        if taken := sorted(t for t in foreign if t.removesuffix(_STAGED) in set(wanted)):
            names = listing(f"{self._prefix}_{table}" for table in taken)
            raise InputError(f"This job did not write the tables {names}. Choose another --out.")
        return own

    def _is_own(self, table: str) -> bool:
        rows = self._spark.sql(f"SHOW TBLPROPERTIES {self._name(table)}").collect()
        properties = {row[0]: row[1] for row in rows}
        if int(properties.get("logsieve.format_version", 0)) > FORMAT_VERSION:
            raise InputError(f"{self._out} was written by a newer logsieve. Upgrade to change it.")
        return properties.get("logsieve.owner") == self._owner

    def _create(self, table: str, frame: DataFrame, dated: bool = False) -> None:
        columns = [f"`{field.name}` {field.dataType.simpleString()}" for field in frame.schema]
        self._spark.sql(
            f"CREATE TABLE {self._name(table)} ({', '.join(columns + ['`date` date'] * dated)}) "
            f"USING parquet {'PARTITIONED BY (`date`)' * dated} TBLPROPERTIES ("
            f"'logsieve.owner' = '{self._owner}', 'logsieve.format_version' = '{FORMAT_VERSION}')"
        )

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JJavaError) as failure:
            cause = shortened(" ".join(str(failure).split("SQLSTATE")[0].split()), 400)
            raise InputError(f"Cannot write to {self._out}: {cause}") from None


class RunCatalog(Catalog):
    """The tables of one run."""

    def check_writable(self, tables: Iterable[str], overwrite: bool) -> list[str]:
        own = self._own_tables(tables)
        if "runs" in own and not overwrite:
            raise InputError(
                f"{self._out} already exists. Choose another --out, or add --overwrite."
            )
        return own

    def publish(self, tables: Mapping[str, pa.Table], overwrite: bool) -> None:
        """Earlier tables go only once the new ones are whole. `runs` goes first, and comes last."""
        own = self.check_writable(tables, overwrite)
        with self._failures():
            for table in (table for table in own if table.endswith(_STAGED)):
                self._spark.sql(f"DROP TABLE {self._name(table)}")
            for table, rows in tables.items():
                frame = session.frame_of(self._spark, rows).coalesce(1)
                self._create(table + _STAGED, frame)
                frame.write.insertInto(self._name(table + _STAGED))
            for table in sorted(own, key=lambda table: table != "runs"):
                if not table.endswith(_STAGED):
                    self._spark.sql(f"DROP TABLE {self._name(table)}")
            for table in sorted(tables, key=lambda table: table == "runs"):
                staged = self._name(table + _STAGED)
                self._spark.sql(f"ALTER TABLE {staged} RENAME TO {self._name(table)}")


class DatedCatalog(Catalog):
    """The tables of `nightly`, partitioned by `date`."""

    def __init__(self, spark: SparkSession, out: str, tables: Iterable[str]) -> None:
        super().__init__(spark, out, dated=True)
        self._tables = list(tables)
        self._own_tables(self._tables)

    @property
    def states(self) -> str:
        """Beside the database's tables."""
        home = self._spark.catalog.getDatabase(self._database).locationUri
        return f"{unquote(home).rstrip('/')}/_{self._prefix}_states"

    def replace(self, date: str, tables: Mapping[str, pa.Table], check: Callable[[], None]) -> None:
        own = self._own_tables(self._tables)
        with self._failures():
            for table in sorted(own, key=lambda table: table != "runs"):
                if table == "runs" or table not in tables:
                    check()
                    self._overwrite(table, date, self._spark.range(0).select())
            for table in sorted(tables, key=lambda table: table == "runs"):
                frame = session.frame_of(self._spark, tables[table])
                check()
                if table not in own:
                    self._create(table, frame, dated=True)
                self._overwrite(table, date, frame)

    def _overwrite(self, table: str, date: str, frame: DataFrame) -> None:
        """A static partition, since a dynamic overwrite with no rows would leave the old ones.

        Columns go by name, and those that an earlier release's table lacks are added.
        """
        name = self._name(table)
        standing = self._spark.table(name).columns[:-1]
        if added := [field for field in frame.schema if field.name not in standing]:
            listed = ", ".join(f"`{field.name}` {field.dataType.simpleString()}" for field in added)
            self._spark.sql(f"ALTER TABLE {name} ADD COLUMNS ({listed})")
        order = [*standing, *(field.name for field in added)]
        values = ", ".join(f"`{column}`" if column in frame.columns else "NULL" for column in order)
        self._spark.sql(
            f"INSERT OVERWRITE TABLE {name} PARTITION (`date` = '{date}') "
            f"SELECT {values} FROM {{rows}}",
            rows=frame.coalesce(1),
        )
