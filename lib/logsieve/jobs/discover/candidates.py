"""Each family of candidates: its name, its sentence, and how `transform` makes it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from logsieve.columns.spec import Column, backticked
from logsieve.errors import counted
from logsieve.state.periods import TICKS_PER_SECOND

# The columns whose values a history's rows share. With none, it is a history of all rows.
Key = tuple[str, ...]

# --history and --derive could not tell such a name from their own syntax.
UNWRITABLE = re.compile(r"(?i)[,*=()<>!]|\s(of|known)\s|^\s|\s$")
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}
_OPERATORS = {"subtract": "minus", "divide": "divided by", "multiply": "times", "add": "plus"}
_OF_COLUMNS = {"mean": "mean", "sum": "sum", "min": "lowest", "max": "highest"}


@dataclass(frozen=True)
class Candidate:
    """A column that `transform` can add. Without a family, it is one of the log's own."""

    name: str
    family: str = ""
    # A noun phrase, such as "the hour of the day".
    meaning: str = field(default="", compare=False)
    # The columns that it reads.
    parts: tuple[Candidate, ...] = ()
    # A history has a key, a window, and perhaps a subject, which is then its only part.
    key: Key | None = None
    window: str = "all"
    # A derived column has SQL, and a step of the fit has an op.
    sql: str | None = None
    op: str | None = None
    operator: str | None = None
    is_category: bool = False

    @property
    def phrase(self) -> str:
        return self.meaning if self.meaning and self.family != "side table" else self.name

    @property
    def history(self) -> str | None:
        """The value of --history that gives it."""
        if self.key is None:
            return None
        return (",".join(self.key) or "*") + "".join(f" of {one.name}" for one in self.parts)

    @property
    def is_scanned(self) -> bool:
        """Whether its values come from a scan, and not from other columns of the sample."""
        return self.key is not None or self.sql is not None

    def with_parts(self) -> Iterator[Candidate]:
        """Yield what it is made of, each after its own parts, and then itself."""
        for part in self.parts:
            yield from part.with_parts()
        yield self


def prefix(key: Key) -> str:
    return "_".join(key) or "all"


def _rows(key: Key, window: str) -> str:
    """Say which rows a window holds, as in "the last 10 rows of this user and category"."""
    whose = f" of this {' and '.join(key)}" if key else ""
    if window == "all":
        return f"all earlier rows{whose}"
    if window.startswith("last"):
        count = int(window.removeprefix("last"))
        return f"the last {counted(count, 'row').removeprefix('1 ')}{whose}"
    length = counted(int(window.removeprefix("decay")[:-1]), _UNITS[window[-1]]).removeprefix("1 ")
    if window.startswith("decay"):
        return f"the earlier rows{whose}, whose weight halves every {length}"
    return f"the rows{whose} in the last {length}"


def of_label(key: Key, measure: str, window: str, label: str) -> Candidate:
    """A key's past `rows`, `sum` or `rate`."""
    what = {"rows": "the number of", "sum": f"the sum of {label} over"}
    meaning = f"{what.get(measure, f'the smoothed mean of {label} over')} {_rows(key, window)}"
    family = "count" if measure == "rows" else "rate"
    name = f"{prefix(key)}_past_{measure}_{window}"
    return Candidate(name, family, meaning, key=key, window=window)


def of_events(key: Key, window: str, time: Column) -> Candidate:
    """A key's past rows, which unlike those of `of_label` count before their label arrives."""
    event = Candidate(
        "events", "event count", sql=f"CAST({quoted(time.name)} IS NOT NULL AS double)"
    )
    meaning = f"the number of {_rows(key, window)}, with or without a label yet"
    return replace(of_column(key, event, "sum", window), family=event.family, meaning=meaning)


def gap(key: Key) -> Candidate:
    meaning = f"the seconds since {_rows(key, 'last1')}"
    return Candidate(f"{prefix(key)}_since_last", "gap", meaning, key=key)


def of_column(key: Key, subject: Candidate, measure: str, window: str) -> Candidate:
    """The `mean`, `sum`, `min`, `max` or `distinct` values of a column in a key's past."""
    if measure == "distinct":
        family, what = "distinct", f"the number of different values of {subject.phrase} in"
    else:
        family = "residual" if subject.family == "residual" else "past value"
        what = f"the {_OF_COLUMNS[measure]} of {subject.phrase} over"
    name = f"{prefix(key)}_past_{subject.name}_{measure}_{window}"
    return Candidate(name, family, f"{what} {_rows(key, window)}", (subject,), key, window)


def residual(key: Key, label: str, label_sql: str) -> Candidate:
    """How far a row's label lay from its key's past rate. Only a history may read this."""
    rate = of_label(key, "rate", "all", label)
    meaning = f"({label} minus the past mean for its {' and '.join(key)})"
    sql = f"{label_sql} - {quoted(rate.name)}"
    return Candidate(f"{prefix(key)}_residual", "residual", meaning, (rate,), sql=sql)


def parts_of_time(time: Column, form: str | None) -> list[Candidate]:
    """`form` says how numbers spell the time: see `time_form`."""
    at = quoted(time.name)
    if time.type in ("time", "text"):
        at = at if time.type == "time" else f"try_cast({at} AS timestamp)"
        hour, weekday = f"hour({at})", f"weekday({at})"
        parts = {"hour": hour, "minute_of_day": f"{hour} * 60 + minute({at})", "weekday": weekday}
        parts |= {"day_of_month": f"dayofmonth({at})", "month": f"month({at})"}
    elif form is None or form in TICKS_PER_SECOND:
        minute = 60 * TICKS_PER_SECOND.get(form or "s", 1)
        parts = {
            "hour": f"pmod(floor({at} / {minute * 60}), 24)",
            "minute_of_day": f"pmod(floor({at} / {minute}), 1440)",
            # 1 January 1970 was a Thursday.
            "weekday": f"pmod(floor({at} / {minute * 1_440}) + 3, 7)",
        }
    elif "HH" in form:
        parts = {"hour": f"pmod(floor({at} / {10 ** len(form.partition('HH')[2])}), 100)"}
    else:
        parts = {"day_of_month": f"pmod({at}, 100)"}
    meanings = {"hour": "hour of the day", "weekday": "day of the week"}
    return [
        Candidate(
            f"{_plain(time.name)}_{part}",
            "time",
            f"the {meanings.get(part, part.replace('_of_', ' of the '))} of {time.name}",
            sql=sql,
        )
        for part, sql in parts.items()
    ]


def arithmetic(a: Candidate, operator: str, b: Candidate) -> Candidate:
    words = _OPERATORS[operator]
    family = "against its past" if b.key is not None and b.parts == (a,) else "arithmetic"
    left, right = (f"({one.phrase})" if " " in one.phrase else one.phrase for one in (a, b))
    name = f"{a.name}_{words.replace('divided by', 'over')}_{b.name}"
    return Candidate(name, family, f"{left} {words} {right}", (a, b), op="cross", operator=operator)


def all_arithmetic(a: Candidate, b: Candidate) -> list[Candidate]:
    return [arithmetic(a, operator, b) for operator in _OPERATORS]


def cross(parts: Sequence[Candidate]) -> Candidate:
    name = "_".join([*(one.name for one in parts), "cross"])
    meaning = f"the combination of {' and '.join(one.phrase for one in parts)}"
    return Candidate(name, "cross", meaning, tuple(parts), op="cross", is_category=True)


def frequency(of: Candidate) -> Candidate:
    meaning = f"how many rows have this row's value of {of.phrase}"
    return Candidate(f"{of.name}_count", "frequency", meaning, (of,), op="count")


def target_mean(of: Candidate, label: str) -> Candidate:
    meaning = f"the smoothed mean of {label} over other rows with this value of {of.phrase}"
    return Candidate(f"{of.name}_target", "target mean", meaning, (of,), op="target")


def unused(number: Candidate) -> Candidate:
    meaning = f"the log's own {number.name}, which the model does not use"
    return Candidate(f"{number.name}_identity", "unused column", meaning, (number,), op="identity")


def quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+_\w+", name, re.ASCII) else backticked(name)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name)
