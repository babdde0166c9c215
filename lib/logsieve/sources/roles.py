"""Gives each column its role, and checks the roles against the schema before the scan."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from logsieve import limits
from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column, Kind
from logsieve.errors import InputError
from logsieve.measures.target import LabelRules
from logsieve.options.log import Rows
from logsieve.sources.header import Header
from logsieve.sources.lineage import made_from
from logsieve.sources.log import Log
from logsieve.sources.remarks import Remarks
from logsieve.state.entries import Roles


def choose_labels(log: Log, rows: Rows) -> list[tuple[Roles, LabelRules]]:
    if clicks := quantity(log, rows.clicks, "--clicks"):
        return [_roles(log, rows, clicks)]
    names = expand(log, rows.label or [log.label or ""], "--label")
    if not 0 < len(names) <= limits.LABELS:
        raise InputError(f"--label must name from 1 to {limits.LABELS} columns.")
    return [_roles(log, rows, log.single(name, "--label")) for name in names]


def choose_roles(log: Log, rows: Rows) -> tuple[Roles, LabelRules]:
    [first, *others] = choose_labels(log, rows)
    if others:
        raise InputError("Only `screen` takes several labels. Run once for each.")
    return first


def _roles(log: Log, rows: Rows, label: Column) -> tuple[Roles, LabelRules]:
    needs_numbers = rows.task in ("regression", "ranking")
    if needs_numbers and label.type == "text":
        label = replace(label, type="integer", from_text=True)
    elif needs_numbers and label.type == "boolean" and not label.from_text:
        label = replace(label, type="integer")
    rules = LabelRules(label.name, rows.task, rows.positive, rows.negative_rate)
    impressions = quantity(log, rows.impressions, "--impressions")
    roles = Roles(label, impressions, quantity(log, rows.weight, "--weight"), rules.bins)
    if len({column.slot for column in roles.columns}) < len(roles.columns):
        raise InputError("The label, the impressions and the weight must be different columns.")
    refuse_ambiguous(log, roles.columns)
    return roles, rules


def key_column(log: Header, name: str | None, flag: str) -> Column | None:
    return None if name is None else log.single(name, flag)


def segment_columns(log: Header, given: str | None) -> tuple[Column, ...]:
    names = [] if given is None else [given] if log.matching(given) else given.split(",")
    return tuple(dict.fromkeys(log.single(name.strip(), "--segment-by") for name in names))


def lookup_key(log: Log, name: str, flag: str, rows: Rows) -> Column:
    """Find a column that looks up a row's history or a side table. It is never the label."""
    column = log.single(name, flag)
    if any(column.name in (one, *made_from(one, log.derived)) for one in label_names(log, rows)):
        raise InputError(f"{flag}: {column.name!r} holds the row's own label, which would leak.")
    return column


def label_names(log: Header, rows: Rows) -> list[str]:
    return [one for given in rows.label_spellings for one in log.matching(given)]


def reading_of(log: Log, column: Column) -> Reading:
    """Read a column as its type says, or in a text file as its first lines suggest."""
    kind: Kind = "number"
    if column.type == "time" or column.type == "boolean" or column.type == "text":
        kind = column.type
    elif column.name in log.worded:
        kind = "text"
    return replace(Reading.of(column, kind), is_hexadecimal=log.reads_as_stored)


def key_reading(log: Log, column: Column) -> Reading:
    """Read a column that says whose a row is, as `columns.decode.read_keys` does."""
    reading = reading_of(log, column)
    if not column.may_spell_numbers:
        return reading
    return replace(reading, kind="text", is_key=not log.reads_as_stored)


def quantity(log: Header, name: str | None, flag: str) -> Column | None:
    if name is None:
        return None
    column = log.single(name, flag)
    if column.type == "time":
        raise InputError(f"{flag}: column {name!r} holds dates, not numbers.")
    return column


def expand(log: Header, patterns: Iterable[str], flag: str | None) -> list[str]:
    """Return the names that patterns such as `a,b*` match. An exact name is never a pattern.

    A pattern that matches nothing is a mistake in `flag`. Without a flag, it is passed over.
    """
    names = []
    for given in patterns:
        parts = [given] if log.matching(given) else [part for part in given.split(",") if part]
        for pattern in parts:
            found = log.matching(pattern) or log.matching(pattern.strip())
            found = found or [name for name in log.names if fnmatchcase(name, pattern.strip())]
            if not found and flag:
                raise log.not_found(pattern.strip(), flag)
            names += found
    return list(dict.fromkeys(names))


def refuse_ambiguous(log: Remarks, columns: Iterable[Column]) -> None:
    for column in columns:
        if column.name in log.ambiguous:
            raise InputError(log.ambiguous[column.name])
