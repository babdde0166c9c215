"""Reads a log's rows as events: a time, the keys, a weight and a weighted label."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DoubleType

from logsieve import limits
from logsieve.columns.spec import Column, Kind
from logsieve.errors import InputError
from logsieve.measures.target import LabelRules
from logsieve.measures.task import resolve_target
from logsieve.sources.sql.calls import written_seconds
from logsieve.sources.sql.column import SqlColumn
from logsieve.sources.sql.query import Query, number, text
from logsieve.state.entries import Roles, read_entries
from logsieve.state.periods import TICKS_PER_SECOND
from logsieve.state.sieve import Sieve

# The time is in microseconds. The weight and the sum are null where a row has no usable label.
TIME, WEIGHT, SUM = "_logsieve_past_time", "_logsieve_past_w", "_logsieve_past_wy"
SECOND = 1_000_000
# The year 5000 in seconds. A time in milliseconds since 1970 lies beyond it.
_LATEST = 1e11
_WRITTEN_DATE = re.compile(r"(19|20)?\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?")


@dataclass(frozen=True)
class Events:
    time: Column
    keys: Sequence[Sequence[Column]]
    roles: Roles
    rules: LabelRules
    # How the label spells its negative and its positive class. It is None for a continuous label.
    spellings: tuple[list[str], list[str]] | None = None
    # How the time's numbers spell times: see `time_form`. Without a form they are seconds.
    form: str | None = None
    # See `Log.reads_as_stored`.
    as_stored: bool = False

    def key_slots(self, index: int) -> list[str]:
        return [f"_logsieve_past_key_{index}_{at}" for at in range(len(self.keys[index]))]

    def narrow(self, frame: DataFrame) -> DataFrame:
        """Return the events alone. Spark could not prune the other columns past a text's parser."""
        columns = [self.time, *self.roles.columns, *(c for key in self.keys for c in key)]
        slots = list(dict.fromkeys(column.slot for column in columns))
        return self.beside(frame.select(*slots)).drop(*slots)

    def beside(self, frame: DataFrame) -> DataFrame:
        query, types = Query(frame), dict(frame.dtypes)

        def column(spec: Column) -> SqlColumn:
            is_time = spec == self.time and spec.type == "text"
            kind: Kind = "time" if is_time else "number"
            return SqlColumn(query, spec, types[spec.slot], kind, as_stored=self.as_stored)

        def finite(spec: Column, least: float | None = 0) -> str:
            value = column(spec).as_number()
            floor = "" if least is None else f" and {value} >= {number(least)}"
            return query.let(f"if(abs({value}) < double('inf'){floor}, {value}, null)")

        # A row is so many events, whose labels add up to `total`.
        roles, count = self.roles, "1D"
        if roles.impressions:
            count, total = finite(roles.impressions), finite(roles.label)
        elif self.spellings:
            label = f"string({roles.label.slot})"
            spelled = (", ".join(map(text, own)) or "null" for own in self.spellings)
            cases = (f"when {label} in ({own}) then {y}D" for y, own in enumerate(spelled))
            total = query.let(f"case {' '.join(cases)} end")
        else:
            total = finite(roles.label, None)
        if rate := self.rules.negative_rate:
            count = f"({total} + ({count} - {total}) / {number(rate)})"
        weight = finite(roles.weight) if roles.weight else "1D"
        weight = query.let(f"if({total} + {count} is null, null, {weight})")

        seconds = column(self.time).as_number()
        if self.form in TICKS_PER_SECOND:
            seconds = query.let(f"{seconds} / {number(TICKS_PER_SECOND[self.form])}")
        elif self.form:
            written = partial(written_seconds, self.form)
            call = query.call(written, [seconds], {"seconds": DoubleType()})
            seconds = query.let(f"nanvl({call}.seconds, null)")
        micros = f"bigint(rint(greatest(least({seconds}, {_LATEST}), -{_LATEST}) * {SECOND}))"
        named = {TIME: f"if({seconds} is null, null, {micros})"}
        named |= {WEIGHT: f"{weight} * {count}", SUM: f"{weight} * {total}"}
        for index, key in enumerate(self.keys):
            named |= zip(self.key_slots(index), (column(c).as_key() for c in key), strict=True)
        return query.with_columns(named)

    def with_label_read(self, frame: DataFrame) -> tuple[Events, dict[str, str]]:
        """Decide from its values what the label is, as a scan does. Return that as options too."""
        label, rules = self.roles.label, self.rules
        if self.roles.impressions or rules.task in ("regression", "ranking"):
            return self, {}
        values = frame.selectExpr(label.slot, f"string({label.slot})").distinct()
        found = values.limit(limits.CLASSES + 1).collect()
        stored = pa.array([row[0] for row in found], to_arrow_type(values.schema[0].dataType))
        roles = Roles(label, label_bins=rules.bins)
        entries = read_entries(Sieve(pa.table({label.slot: stored})), roles)
        if not len(entries.row):
            return replace(self, spellings=([], [])), {}
        target = resolve_target(entries.labels, replace(rules, one_class_ok=True))
        if target.task == "continuous":
            return self, {"task": "regression"}
        if target.task == "multiclass":
            raise InputError(
                f"--history adds labels up, and {label.name!r} has {len(target.classes)} classes. "
                "Name the one to count with --positive."
            )
        spellings: tuple[list[str], list[str]] = ([], [])
        for row, index in zip(entries.row, target.class_of.take(entries.label), strict=True):
            spellings[index].append(found[row][1])
        return replace(self, spellings=spellings), {"positive": target.classes[1]}


def check_seconds(column: Column, instants: Sequence[int], shortest: int) -> None:
    """Refuse a numeric time that is not in seconds. `instants` are some values, ascending."""
    first, last = instants[0] / SECOND, instants[-1] / SECOND
    if max(-first, last) >= _LATEST:
        held, sql = "numbers too large for seconds since 1970", "timestamp_millis(bigint({}))"
    elif all(t % SECOND == 0 and _WRITTEN_DATE.fullmatch(str(t // SECOND)) for t in instants):
        held = f"numbers such as {first:.0f}, which spell dates"
        # Eight digits that start with 19 or 20 could also be yyMMddHH.
        forms = {6: "yyMMdd", 8: "yyyyMMdd" if 19e6 <= first < 21e6 else "yyMMddHH"}
        form = forms.get(len(f"{first:.0f}"), "yyyyMMddHH")
        sql = f'to_timestamp_ntz(string(bigint({{}})), "{form}")'
    elif last - first < shortest and last < 1e8:
        held = f"{first:g} to {last:g}, which as seconds are less than a window"
        sql = "timestamp_seconds({} * 86400)"
    else:
        return
    raise InputError(
        f"--history reads a number as seconds, but {column.name!r} holds {held}. Make a timestamp "
        f"of it, with something like --derive 'at={sql.format(column.name)}' --time at."
    )
