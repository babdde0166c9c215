"""Stands in for a Spark session whose catalog cannot rename a table or overwrite one atomically."""

import re
from collections import namedtuple
from types import SimpleNamespace

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

Listed = namedtuple("Listed", "tableName isTemporary")


class Frame:
    def __init__(self, table):
        self.rows, self.schema = table, from_arrow_schema(table.schema)
        self.dtypes = [(field.name, field.dataType.simpleString()) for field in self.schema]

    def coalesce(self, _count):
        return self


class MemoryCatalog:
    """`tables` maps a name to its properties, its column types and its rows."""

    def __init__(self, tables=()):
        self.tables, self.conf = dict(tables), {"spark.sql.sources.default": "parquet"}
        database = SimpleNamespace(catalog="spark_catalog")
        self.catalog = SimpleNamespace(getDatabase=lambda _name: database)

    def change(self, name, table):
        if table:
            self.tables[name] = table
        else:
            self.tables.pop(name, None)

    def table(self, name):
        return SimpleNamespace(dtypes=self.tables[name.split("`")[-2]][1])

    def sql(self, statement, _arguments, rows=None):
        found = self._run(statement, rows) or []
        return SimpleNamespace(collect=lambda: found)

    def _run(self, statement, frame):
        if statement.startswith("SHOW TABLES"):
            return [Listed(name, False) for name in sorted(self.tables)]
        name = re.search(r"`db`\.`(\w+)`", statement)[1]
        if statement.startswith("CREATE TABLE"):
            properties = re.findall(r"'(\S+)' = '([^']*)'", statement)
            columns = re.findall(r"`(\w+)` (\w+)[,)]", statement)
            assert name not in self.tables
            return self.change(name, (properties, columns, pa.table({})))
        if statement.startswith("DROP TABLE"):
            return self.change(name, None)
        properties, columns, rows = self.tables[name]
        if statement.startswith("INSERT OVERWRITE"):
            self.change(name, (properties, columns, pa.table({})))
            return self.change(name, (properties, columns, frame.rows))
        if statement.startswith("SHOW TBLPROPERTIES"):
            return properties
        assert statement.startswith("SELECT"), statement
        return [tuple(row.values()) for row in rows.to_pylist()]
