"""What each --derive expression reads: which columns, and of which rows.

Spark Connect shows no expression tree, so the column names are taken from the SQL's tokens. Spark
itself says where each window ends, which settles default frames and the offsets of `lag`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

_NAME = r"(?:`(?:``|[^`])*`|\w+)"
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)"
    r"""|(?P<value>r'[^']*'|r"[^"]*"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\d+(?:\.\d*)?\b)"""
    rf"|(?P<name>{_NAME}(?:\s*\.\s*{_NAME})*)|\S",
    re.DOTALL | re.IGNORECASE,
)


class Reach(IntEnum):
    """The last row that a value depends on, in the order of its window."""

    EARLIER = -1
    OWN = 0
    LATER = 1


@dataclass(frozen=True)
class Lineage:
    # The columns that it reads, directly or through earlier derived ones, by case-folded name.
    reads: Mapping[str, Reach]
    # Whether it needs other rows, by a window of its own or of a derived column that it reads.
    has_window: bool
    # The names that its own SQL mentions, case-folded.
    mentions: frozenset[str] = frozenset()

    def reach(self, column: str) -> Reach | None:
        """Return how far it reads a column, or None if it does not."""
        found = [reach for name, reach in self.reads.items() if holds(name, column)]
        return max(found, default=None)


def holds(name: str, column: str) -> bool:
    """Tell whether `column` is the column `name`, or a field or a dimension of it."""
    name, column = name.casefold(), column.casefold()
    return column == name or column.startswith((f"{name}.", f"{name}["))


def has_window(sql: str) -> bool:
    words = [token[0].casefold() for token in _TOKEN.finditer(sql) if token.lastgroup != "comment"]
    return ("over", "(") in pairwise(words)


def stand_in(name: str) -> str:
    """Return a name that Spark's parser leaves alone. It expands ${env:HOME} even in backticks."""
    return f"_logsieve_named_{name.lower().encode().hex()}" if "${" in name else name


def unexpanded(sql: str) -> str:
    """Replace each column's name with its `stand_in`."""

    def renamed(token: re.Match[str]) -> str:
        if token.lastgroup != "name" or not (first := re.match(_NAME, token[0])):
            return token[0]
        name = first[0][1:-1].replace("``", "`")
        return stand_in(name) + token[0][first.end() :] if "${" in name else token[0]

    return _TOKEN.sub(renamed, sql)


def trace(
    frame: DataFrame, sql: str, names: Sequence[str], derived: Mapping[str, Lineage]
) -> Lineage:
    """Return the lineage of a valid expression over `frame`, whose columns are `names`."""
    tokens = [token for token in _TOKEN.finditer(sql) if token.lastgroup != "comment"]
    words = [token[0].casefold() for token in tokens]
    windows = list(_windows(words))
    window_end = [Reach.OWN] * len(tokens)
    for start, over, stop in windows:
        end = Reach.LATER
        if "select" not in words:  # A subquery's window cannot be analysed apart from it.
            call = sql[tokens[start].start() : tokens[stop].end()]
            end = _frame_end(frame.select(F.expr(unexpanded(call))).columns[0])
        # PARTITION BY and ORDER BY read the row itself, so the frame applies only before OVER.
        window_end[start:over] = [end] * (over - start)

    reads: dict[str, Reach] = {}
    has_window = bool(windows)
    references = list(_references(tokens, words, names))
    for at, name in references:
        sources = {name: Reach.OWN}
        for earlier in (lineage for known, lineage in derived.items() if holds(known, name)):
            sources |= earlier.reads
            has_window |= earlier.has_window
        for source, reach in sources.items():
            both = (reach, window_end[at])
            combined = Reach.LATER if Reach.LATER in both else min(both)
            reads[source] = max(combined, reads.get(source, combined))
    return Lineage(reads, has_window, frozenset(name for _, name in references))


def made_from(label: str, derived: Mapping[str, Lineage]) -> frozenset[str]:
    """Name the columns that know a row's label: those that read it in that row or a later one.

    If the label is itself derived from a single column, that column counts as the label too.
    """
    labels = [label]
    if (own := derived.get(label)) and not own.has_window:
        inputs = [name for name in own.reads if not any(holds(known, name) for known in derived)]
        if len(inputs) == 1:
            labels += inputs
    leaks = [
        name
        for name, lineage in derived.items()
        if any(lineage.reach(one) in (Reach.OWN, Reach.LATER) for one in labels)
    ]
    return frozenset(leaks + labels[1:])


def inherited(notes: Mapping[str, str], derived: Mapping[str, Lineage]) -> dict[str, str]:
    """Give each derived column the note of a column that it reads."""
    return {
        name: note
        for name, lineage in derived.items()
        for source, note in notes.items()
        if lineage.reach(source) is not None
    }


def _references(
    tokens: Sequence[re.Match[str]], words: Sequence[str], names: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """Yield the position and the case-folded name of each column that the tokens mention."""
    for at, token in enumerate(tokens):
        before, after = words[max(at - 2, 0) : at], words[at + 1 : at + 2]
        if words[at] == "*" and before[-1:] in (["("], [","]) and before != ["count", "("]:
            yield from ((at, name.casefold()) for name in names)
        # A name before a bracket is a function. After AS it is a type, and after a value a unit.
        is_keyword = at > 0 and (words[at - 1] == "as" or tokens[at - 1].lastgroup == "value")
        if token.lastgroup == "name" and after != ["("] and not is_keyword:
            parts = re.findall(_NAME, words[at])
            name = ".".join(p[1:-1].replace("``", "`") if p[0] == "`" else p for p in parts)
            if any(holds(name, known) or holds(known, name) for known in names):
                yield at, name


def _windows(words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """For each `f(...) OVER (...)`, yield the positions of f, of OVER and of the last bracket."""
    partner, opened = {}, []
    for at, word in enumerate(words):
        if word == "(":
            opened.append(at)
        elif word == ")" and opened:
            partner[at] = opened.pop()
            partner[partner[at]] = at
    for over, word in enumerate(words):
        if word == "over" and words[over + 1 : over + 2] == ["("]:
            start = over - 1
            # Step back over IGNORE NULLS, FILTER (...), WITHIN GROUP (...) and the arguments.
            while words[start] in (")", "nulls", "ignore", "respect", "filter", "group", "within"):
                start = partner.get(start, start) - 1
            yield start, over, partner[over + 1]


def _frame_end(analysed: str) -> Reach:
    """Read the end of a frame from Spark's own text, such as `... AND -1 FOLLOWING)`."""
    bound = re.sub(r" AS \w+(\([\d,]+\))?", "", analysed.rpartition(" AND ")[2])
    if "UNBOUNDED" in bound:
        return Reach.LATER
    if not re.search("[1-9]", bound):  # CURRENT ROW, or an offset of 0.
        return Reach.OWN
    is_negative = bool(re.search(r"(?<!\d)-", bound))
    return Reach.EARLIER if is_negative != ("PRECEDING" in bound) else Reach.LATER
