"""The options that add columns which the log lacks: its own history, and side tables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_serializer

from logsieve import limits
from logsieve.options.declaring import Options, Text, Texts, as_list, comma_separated, option

ALL = "all"
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
# The last `on` counts, because a query may hold one of its own.
_JOIN = re.compile(r"(?is)(.*\S)\s+on\s+(.+?)(?:\s+asof\s+(.+))?")
# Stands for a DataFrame in recorded settings.
A_DATAFRAME = "DataFrame"


def seconds_of(duration: str) -> int:
    return int(duration[:-1]) * _SECONDS[duration[-1]]


def _duration(given: Any) -> str:
    text = str(given).replace(" ", "").lower()
    text = "0s" if text == "0" else text
    if not re.fullmatch("[0-9]+[smhd]", text):
        raise ValueError("must be a whole number and a unit (s, m, h or d), such as 30m")
    if seconds_of(text) > limits.HISTORY_DAYS * _SECONDS["d"]:
        raise ValueError(f"must be {limits.HISTORY_DAYS:,} days at most")
    return text


def _windows(given: Any) -> list[str]:
    texts = (str(one).strip().lower() for one in comma_separated(given))
    windows = list(dict.fromkeys(one if one == ALL else _duration(one) for one in texts if one))
    if any(one != ALL and not seconds_of(one) for one in windows):
        raise ValueError("must be longer than 0")
    return windows


class Join(BaseModel):
    """One side table. `key` pairs each of the log's columns with the table's."""

    model_config = ConfigDict(frozen=True)

    input: Any
    key: list[tuple[str, str]]
    asof: str | None = None

    @property
    def source(self) -> str:
        return self.input if isinstance(self.input, str) else A_DATAFRAME

    @model_serializer
    def __str__(self) -> str:
        keys = ",".join(ours if ours == theirs else f"{ours}={theirs}" for ours, theirs in self.key)
        return f"{self.source} on {keys}" + (f" asof {self.asof}" if self.asof else "")


def _join(given: Any) -> Join:
    if isinstance(given, Join):
        return given
    if isinstance(given, str) and (parts := _JOIN.fullmatch(given.strip())):
        given = dict(zip(("input", "key", "asof"), parts.groups(), strict=True))
    if not isinstance(given, Mapping) or {*given} - {"asof"} != {"input", "key"}:
        raise ValueError("must be 'INPUT on KEY[=THEIRS][,KEY] [asof THEIR_TIME]'")
    pairs = [str(key).partition("=") for key in comma_separated(given["key"])]
    keys = [(ours.strip(), (theirs or ours).strip()) for ours, _, theirs in pairs]
    if not keys or not all(map(all, keys)):
        raise ValueError("must name its key, as KEY or KEY=THEIRS")
    source = given["input"]
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    return Join(input=source, key=keys, asof=given.get("asof"))


def _joins(given: Any) -> list[Join]:
    return [_join(one) for one in (given if isinstance(given, list | tuple) else [given])]


class Enriching(Options):
    """history and side tables"""

    time: Text | None = option(
        None, "COL", "each row's time, or 'none' (default: the log's evident time)"
    )
    history: Annotated[list[Texts], BeforeValidator(as_list)] = option(
        [], "KEY[,KEY]", "add this key's earlier rows, label sum and rate; may be repeated"
    )
    history_window: Annotated[list[str], BeforeValidator(_windows)] = option(
        [],
        "1h,7d,all",
        "how far back to look, in s, m, h or d (default: 1d,7d)",
        max_length=limits.HISTORY_WINDOWS,
    )
    label_delay: Annotated[str, BeforeValidator(_duration)] | None = option(
        None, "30m", "a label is known only this long after its row; --history needs it"
    )
    join: Annotated[list[Join], BeforeValidator(_joins)] = option(
        [], "'INPUT on KEY [asof TIME]'", "add the columns of a side table; may be repeated"
    )

    @property
    def windows(self) -> list[str]:
        return self.history_window or ["1d", "7d"]

    @property
    def longest_window(self) -> int | None:
        """In seconds. It is None if one window is `all`."""
        return None if ALL in self.windows else max(map(seconds_of, self.windows))

    @property
    def delay(self) -> int:
        """--label-delay in seconds."""
        return seconds_of(self.label_delay) if self.label_delay else 0

    @property
    def needs_time(self) -> bool:
        return bool(self.history) or any(join.asof for join in self.join)

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        if self.history and self.label_delay is None:
            found.append(
                "--history counts earlier labels, so it must know when a label arrives. Give the "
                "time from a row to its label, such as --label-delay 30m, or 0s if there is none."
            )
        if not self.history and (self.history_window or self.delay):
            found.append("--history-window and --label-delay need a key. Name it with --history.")
        if len(self.history) + len(self.join) > limits.SHUFFLES:
            found.append(f"A run takes up to {limits.SHUFFLES} of --history and --join together.")
        return found
