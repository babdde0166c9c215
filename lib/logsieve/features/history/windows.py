"""How far back a history looks: a span such as 7d, `all`, `last10` or `decay1d`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from logsieve import limits
from logsieve.columns.zones import SECOND

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def duration(given: object) -> str:
    """Return a duration in its usual spelling, or raise ValueError."""
    text = str(given).replace(" ", "").lower()
    text = "0s" if text == "0" else text
    if not re.fullmatch("[0-9]+[smhd]", text):
        raise ValueError("must be a whole number and a unit (s, m, h or d), such as 30m")
    if seconds_of(text) > limits.HISTORY_DAYS * _SECONDS["d"]:
        raise ValueError(f"must be {limits.HISTORY_DAYS:,} days at most")
    return text


def seconds_of(duration: str) -> int:
    return int(duration[:-1]) * _SECONDS[duration[-1]]


@dataclass(frozen=True)
class Window:
    name: str
    kind: Literal["span", "all", "last", "decay"]
    # Microseconds of a span or a half-life, or a number of events.
    size: int = 0

    @staticmethod
    def named(given: object) -> Window:
        """Raises ValueError for a text that names no window."""
        return Window._spelled(str(given).replace(" ", "").lower())

    @staticmethod
    @cache
    def _spelled(text: str) -> Window:
        if text == "all":
            return Window(text, "all")
        if re.fullmatch("last[0-9]+", text):
            window = Window(text, "last", int(text.removeprefix("last")))
        elif re.fullmatch("(decay)?[0-9]+[smhd]|0", text):
            size = seconds_of(duration(text.removeprefix("decay"))) * SECOND
            window = Window(text, "decay" if text.startswith("decay") else "span", size)
        else:
            raise ValueError(
                "must be `all`, a whole number and a unit (s, m, h or d) such as 7d, a count such "
                "as last10, or a half-life such as decay1d"
            )
        if not window.size:
            raise ValueError("must be longer than 0")
        if window.kind == "last" and window.size > limits.HISTORY_EVENTS:
            raise ValueError(f"must count {limits.HISTORY_EVENTS:,} events at most")
        return window
