"""How a step reads a column, and why a column may not suit it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.jobs.transform import steps as steps
from logsieve.jobs.transform.recipe import SUPERVISED, Kind
from logsieve.jobs.transform.sql.number_ops import NUMBER_OPS
from logsieve.sources.log import Log
from logsieve.sources.roles import refuse_ambiguous

MOST_EMBEDDED_VALUES = 1_000_000


class Kinds:
    def __init__(self, log: Log, categorical: Sequence[str]) -> None:
        self._log, self.categorical = log, categorical
        # What the first lines suggest of a text file's columns.
        is_text = any(column.from_text for column in log.columns)
        self._sql_types = dict(log.frame.select(*log.view()).dtypes) if is_text else {}

    def reads_numbers(self, step: steps.Step, column: Column) -> bool:
        if isinstance(step, steps.Cross):
            return bool(step.operator)
        if isinstance(step, steps.Woe):
            return bool(step.buckets) or self._is_measured(column)
        return step.op in NUMBER_OPS

    def _is_measured(self, column: Column) -> bool:
        """Whether its values are too fine to be levels."""
        if self.kind(column) == "text":
            return False
        is_fraction = column.from_text and self._sql_types.get(column.name) == "double"
        return is_fraction or column.type in ("float", "time")

    def kind(self, column: Column) -> Kind:
        if column.type == "text" or (column.from_text and column.name in self.categorical):
            return "text"
        if column.type == "time" or column.type == "boolean":
            return column.type
        is_text = column.from_text and self._sql_types.get(column.name) == "string"
        return "text" if is_text else "number"

    def misfits(self, step: steps.Step, columns: Sequence[Column], label: str | None) -> list[str]:
        mistakes: list[str] = []
        for column in columns:
            with noting(mistakes):
                if column.name not in self.categorical:
                    refuse_ambiguous(self._log, [column])
            is_words = column.type == "text" or column.name in self._log.worded
            if self.reads_numbers(step, column) and is_words:
                mistakes.append(
                    f"It needs numbers, and column {column.name!r} holds text. Name words that "
                    "mean missing with --missing, or make a number of it with --derive."
                )
            if step.op in SUPERVISED and column.name == label:
                mistakes.append(f"Column {column.name!r} is the label itself.")
            is_bare_cross = isinstance(step, steps.Cross) and not step.operator
            is_fine = column.type != "time" and self._is_measured(column)
            if is_bare_cross and is_fine and column.name not in self.categorical:
                mistakes.append(
                    f"Column {column.name!r} holds fractions. Give an operator, or to cross it as "
                    "a category, bin it or name it with --categorical."
                )
        if isinstance(step, steps.Embedding):
            if step.sample_rows * len(columns) > MOST_EMBEDDED_VALUES:
                most = MOST_EMBEDDED_VALUES // len(columns)
                mistakes.append(f"With {len(columns):,} columns, sample_rows can be {most:,}.")
            if step.op != "spectral" and step.dimensions > len(columns) > 1:
                mistakes.append("dimensions must not be more than the columns.")
        return mistakes


@contextmanager
def noting(mistakes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as mistake:
        mistakes.append(str(mistake))
