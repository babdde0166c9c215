"""The options that add columns which the log lacks: its own history, and side tables."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_serializer

from logsieve import limits
from logsieve.columns.zones import SECOND
from logsieve.features.history.definition import columns_of, longest_window
from logsieve.features.history.windows import Window, duration, seconds_of
from logsieve.options.fields import Options, Text, as_list, comma_separated, option

# The last `on` counts, because a query may hold one of its own.
_JOIN = re.compile(r"(?is)(.*\S)\s+on\s+(.+?)(?:\s+asof\s+(.+?))?(?:\s+columns\s+(.+))?")
_HISTORY = re.compile(r"(?is)(.*?\S)(?:\s+of\s+(.+?)(?:\s+known\s+(.+))?)?")
# Stands for a DataFrame in recorded settings.
A_DATAFRAME = "DataFrame"
ALL_ROWS = "*"
NEEDS_LABEL_DELAY = (
    "--history counts earlier labels, so it must know when a label arrives. Give the time from a "
    "row to its label, such as --label-delay 30m, or 0s if there is none, or name the column of "
    "its arrival with --label-time."
)
Duration = Annotated[str, BeforeValidator(duration)]


def _windows(given: Any) -> list[str]:
    texts = (one for one in comma_separated(given) if str(one).strip())
    return list(dict.fromkeys(Window.named(one).name for one in texts))


class History(BaseModel):
    """One history: of the label, or `of` a column, which may be `known` only later."""

    model_config = ConfigDict(frozen=True)

    # Each text is a column, or several with commas between them. All rows have no key.
    key: tuple[str, ...]
    of: str | None = None
    known: str | None = None

    @model_serializer
    def __str__(self) -> str:
        subject = f" of {self.of}" if self.of else ""
        return (
            (",".join(self.key) or ALL_ROWS)
            + subject
            + (f" known {self.known}" if self.known else "")
        )

    @property
    def key_names(self) -> list[str]:
        return [name.strip() for given in self.key for name in given.split(",")]

    @property
    def names(self) -> list[str]:
        """The columns that it may read."""
        return [*self.key, *self.key_names, *filter(None, (self.of, self.known))]

    def among(self, names: Collection[str]) -> History:
        """Read its text anew, for a column whose name holds a keyword, such as `day of week`."""
        text, known = str(self), {name.casefold() for name in (*names, ALL_ROWS)}
        splits = [
            [found.span() for found in re.finditer(rf"(?i)\s+{word}\s+", text)] + [(len(text),) * 2]
            for word in ("of", "known")
        ]
        for (key_end, start), (end, time_start) in product(*splits):
            key, of, time = text[:key_end], text[start:end], text[time_start:]
            parts = [key] if key.casefold() in known else key.split(",")
            given = [*parts, *filter(None, (of, time))]
            if start <= end and all(name.strip().casefold() in known for name in given):
                is_same = (of or None, time or None) == (self.of, self.known)
                return (
                    self
                    if is_same
                    else History(
                        key=() if key == ALL_ROWS else (key,), of=of or None, known=time or None
                    )
                )
        return self

    def possible_names(self, windows: list[str]) -> list[str]:
        """The names of its columns, whether its subject is a number or a category."""
        kinds = (columns_of(self.key_names, self.of, kind, windows) for kind in (False, True))
        return list(dict.fromkeys(name for names in kinds for name in names))


def _history(given: Any) -> History:
    if isinstance(given, History):
        return given
    *first, last = [str(one) for one in as_list(given)] or [""]
    if not (parts := _HISTORY.fullmatch(last.strip())):
        raise ValueError("must be 'KEY[,KEY] [of COL [known THEIR_TIME]]'")
    key = (*first, parts[1])
    return History(key=() if key == (ALL_ROWS,) else key, of=parts[2], known=parts[3])


def _histories(given: Any) -> list[History]:
    return [_history(one) for one in as_list(given)]


class Join(BaseModel):
    """One side table. `key` pairs each of the log's columns with the table's."""

    model_config = ConfigDict(frozen=True)

    input: Any
    key: list[tuple[str, str]]
    asof: str | None = None
    # The names or globs of the columns to take. None are listed if it takes all.
    columns: list[str] = []

    @property
    def source(self) -> str:
        return self.input if isinstance(self.input, str) else A_DATAFRAME

    @model_serializer
    def __str__(self) -> str:
        keys = ",".join(ours if ours == theirs else f"{ours}={theirs}" for ours, theirs in self.key)
        taken = f" columns {','.join(self.columns)}" if self.columns else ""
        return f"{self.source} on {keys}" + (f" asof {self.asof}" if self.asof else "") + taken


def _join(given: Any) -> Join:
    if isinstance(given, Join):
        return given
    if isinstance(given, str) and (parts := _JOIN.fullmatch(given.strip())):
        given = dict(zip(("input", "key", "asof", "columns"), parts.groups(), strict=True))
    if not isinstance(given, Mapping) or {*given} - {"asof", "columns"} != {"input", "key"}:
        raise ValueError("must be 'INPUT on KEY[=THEIRS][,KEY] [asof THEIR_TIME] [columns COLS]'")
    pairs = [str(key).partition("=") for key in comma_separated(given["key"])]
    keys = [(ours.strip(), (theirs or ours).strip()) for ours, _, theirs in pairs]
    if not keys or not all(map(all, keys)):
        raise ValueError("must name its key, as KEY or KEY=THEIRS")
    source = given["input"]
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    columns = [str(name).strip() for name in comma_separated(given.get("columns") or [])]
    return Join(input=source, key=keys, asof=given.get("asof"), columns=columns)


def _joins(given: Any) -> list[Join]:
    return [_join(one) for one in (given if isinstance(given, list | tuple) else [given])]


class Enriching(Options):
    """history and side tables"""

    time: Text | None = option(
        None, "COL", "each row's time, or 'none' (default: the log's evident time)"
    )
    history: Annotated[list[History], BeforeValidator(_histories)] = option(
        [],
        "'KEY[,KEY] [of COL [known TIME]]'",
        "add this key's past labels, or its past values of COL; * is all rows; may be repeated",
    )
    history_window: Annotated[list[str], BeforeValidator(_windows)] = option(
        [],
        "1h,7d,all,last10,decay1d",
        "how far back to look: spans, counts of events, or half-lives (default: 1d,7d)",
        max_length=limits.HISTORY_WINDOWS,
    )
    history_refresh: Duration | None = option(
        None, "1d", "for a server that reloads histories only this often"
    )
    label_delay: Duration | None = option(
        None, "30m", "a label is known this long after its row; or give --label-time"
    )
    label_time: Text | None = option(
        None, "COL", "when each row's label arrived, in place of --label-delay"
    )
    join: Annotated[list[Join], BeforeValidator(_joins)] = option(
        [],
        "'INPUT on KEY [asof TIME] [columns COLS]'",
        "add the columns of a side table; may be repeated",
    )

    @property
    def windows(self) -> list[str]:
        return self.history_window or ["1d", "7d"]

    @property
    def longest_window(self) -> int | None:
        """In seconds. It is None unless all windows are spans."""
        longest = longest_window(self.windows)
        return longest and longest // SECOND

    @property
    def delay(self) -> int:
        """--label-delay in seconds."""
        return seconds_of(self.label_delay) if self.label_delay else 0

    @property
    def waits(self) -> bool:
        """Whether a column says when some events became known."""
        return bool(self.label_time) or any(history.known for history in self.history)

    @property
    def needs_time(self) -> bool:
        return bool(self.history) or any(join.asof for join in self.join)

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        has_timing = self.label_delay is not None or self.label_time
        if any(not history.of for history in self.history) and not has_timing:
            found.append(NEEDS_LABEL_DELAY)
        if self.label_delay is not None and self.label_time:
            found.append("--label-time takes the place of --label-delay. Give only one.")
        given = [self.history_window, self.delay, self.label_time, self.history_refresh]
        if not self.history and any(given):
            found.append(
                "--history-window, --history-refresh, --label-delay and --label-time need a key. "
                "Name it with --history."
            )
        if len(self.history) > limits.HISTORIES or len(self.join) > limits.JOINS:
            found.append(
                f"A run takes up to {limits.HISTORIES} of --history, and {limits.JOINS} of --join."
            )
        return found
