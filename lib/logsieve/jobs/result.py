"""What every job returns."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from logsieve import session
from logsieve.errors import InputError, suggestion
from logsieve.jobs import terminal
from logsieve.jobs.decisions import decisions_of
from logsieve.jobs.saving import has_report, save_report
from logsieve.jobs.upgrade import upgraded
from logsieve.locations import is_path, is_table
from logsieve.redaction import redacted_tables, redacting_errors
from logsieve.report import page
from logsieve.report.chart import Chart, ChartName, chart_of
from logsieve.report.decision import Decision
from logsieve.store.catalog import TableCatalog
from logsieve.store.directories import TableDirectory
from logsieve.store.folders import Folder, open_folder
from logsieve.store.loading import read_result, read_run

Kind = TypeVar("Kind", bound="Result")


class Result:
    """A run's tables and decisions. In a notebook it shows its report, and `print` gives its text.

    `result.features` and `result["features"]` give a table as a pandas DataFrame.
    """

    runs: pd.DataFrame

    def __init__(self, tables: Mapping[str, pa.Table], spark: SparkSession | None = None) -> None:
        self._tables = redacted_tables(tables)
        self._spark = spark

    @classmethod
    def of(cls: type[Kind], result: Result) -> Kind:
        """Return the same result as this class, which names its tables."""
        return cls(result._tables, result._spark)

    @property
    def tables(self) -> dict[str, pa.Table]:
        """Every table by name, as an Arrow table, which unlike pandas tells null from NaN."""
        return dict(self._tables)

    @property
    def decisions(self) -> list[Decision]:
        """What the run concludes, the most urgent first, as the terminal and the report show it."""
        return decisions_of(self._tables)

    def plot(
        self,
        chart: ChartName | None = None,
        *,
        feature: str | None = None,
        label: str | None = None,
        segment: str | None = None,
    ) -> Chart:
        """Draw one chart of the report in a notebook. By default it is the job's main one.

        `plot("ranking")` draws the strongest features' gains, `plot(feature="age")` the label's
        rate in each bucket of a feature, and `plot("lifts")` what `ablate` found. `label` chooses
        among several labels, and `segment` is a value of `segment_by`.
        """
        return chart_of(self._tables, chart, feature, label, segment)

    @redacting_errors()
    def write(
        self, out: str | os.PathLike[str], overwrite: bool = False, report: bool = False
    ) -> None:
        """Write each table as the Parquet directory `out/<table>`, and the report if asked.

        With `"table:db.prefix"`, write the catalog tables `db.prefix_<table>`.
        """
        out = os.fspath(out)
        folder = output_folder(self._spark, out) if report or not is_table(out) else None
        publisher = table_publisher(self._spark, out, self._tables, overwrite)
        with publisher.publishing():
            publisher.stage_tables(self._tables)
        # An earlier run's report must not stay beside these tables.
        if folder and (report or has_report(folder)):
            save_report(folder, out)

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._tables[name].to_pandas(maps_as_pydicts="strict")

    # Hidden from type checkers, so that they catch a table which a job does not have.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> pd.DataFrame:
            if name.startswith("_"):
                raise AttributeError(name)
            if name not in self._tables:
                hint = suggestion(name, self._tables)
                raise AttributeError(f"This result has no table {name!r}.{hint}")
            return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._tables]

    def __repr__(self) -> str:
        return terminal.as_text(self._tables)

    def _repr_html_(self) -> str:
        return page.for_notebook(self._tables, self.decisions)


class StoredResult(Result):
    """What `load` returns. It has the tables of whichever job was run."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> pd.DataFrame: ...


def table_publisher(
    spark: SparkSession | None, out: str, names: Iterable[str], overwrite: bool
) -> TableCatalog | TableDirectory:
    if is_table(out):
        return TableCatalog(spark, out, names, overwrite)
    return TableDirectory(output_folder(spark, out), out, names, overwrite)


def output_folder(spark: SparkSession | None, out: str) -> Folder:
    if not is_path(out):
        raise InputError(f"--out must be a directory, not {out!r}.")
    return open_folder(spark, out)


@redacting_errors()
def load(out: str | os.PathLike[str], date: str | None = None) -> StoredResult:
    """Open what a job wrote to `out`. A local directory needs no Java.

    Of the tables of `nightly` it opens the newest date's, or those of `date`. The tables of an
    earlier release get today's columns, which are null where that release recorded nothing.

    >>> logsieve.load("sieve").runs.command[0]
    'nightly'
    """
    out, spark = os.fspath(out), session.active()
    if is_table(out):
        spark = session.active_or_new(None, catalog=True)
        tables = TableCatalog(spark, out, [], False).read_tables(date and str(date))
        return StoredResult(upgraded(tables), spark)
    folder = output_folder(spark, out)
    if not (tables := read_run(folder, out, str(date)) if date else read_result(folder, out)[0]):
        raise InputError(f"{out} holds no complete night of {date}.")
    return StoredResult(upgraded(tables), spark)
