"""What a user's SQL reads: which columns, and of which rows. sqlglot parses it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

from sqlglot import Token, TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError

logging.getLogger("sqlglot").setLevel(logging.ERROR)
_BEFORE_ALL_COLUMNS = (TokenType.L_PAREN, TokenType.COMMA, TokenType.DOT)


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

    def reach(self, column: str) -> Reach | None:
        """Return how far it reads a column, or None if it does not."""
        found = [reach for name, reach in self.reads.items() if holds(name, column)]
        return max(found, default=None)


def holds(name: str, column: str) -> bool:
    """Tell whether `column` is the column `name`, or a field or a dimension of it."""
    name, column = name.casefold(), column.casefold()
    return column == name or column.startswith((f"{name}.", f"{name}["))


def mentions(sql: str, name: str) -> bool:
    """Tell whether the SQL may read a column, or the struct that holds it."""
    tokens, wanted = _tokens(sql), {name.casefold(), name.casefold().partition(".")[0]}
    return any(
        (token.text.casefold() in wanted and token.token_type != TokenType.STRING)
        or (token.token_type == TokenType.STAR and _is_all_columns(tokens[:at]))
        for at, token in enumerate(tokens)
    )


def has_window(sql: str) -> bool:
    kinds = [token.token_type for token in _tokens(sql)]
    return (TokenType.OVER, TokenType.L_PAREN) in pairwise(kinds)


def stand_in(name: str) -> str:
    """Return a name that Spark's parser leaves alone. It expands ${env:HOME} even in backticks."""
    return f"_logsieve_named_{name.lower().encode().hex()}" if "${" in name else name


def unexpanded(sql: str) -> str:
    """Replace each column's name with its `stand_in`."""

    tokens = _tokens(sql) if "${" in sql else ()
    for place, token in reversed([*enumerate(tokens)]):
        is_field = place and tokens[place - 1].token_type == TokenType.DOT
        if token.token_type == TokenType.IDENTIFIER and "${" in token.text and not is_field:
            sql = sql[: token.start] + stand_in(token.text) + sql[token.end + 1 :]
    return sql


def trace(sql: str, names: Sequence[str], derived: Mapping[str, Lineage]) -> Lineage:
    """Return the lineage of a valid expression over these columns."""
    reads, is_windowed = dict[str, Reach](), has_window(sql)
    for name, end in _references(sql, names):
        sources = {name: Reach.OWN}
        for earlier in (lineage for known, lineage in derived.items() if holds(known, name)):
            sources |= earlier.reads
            is_windowed |= earlier.has_window
        for source, reach in sources.items():
            combined = Reach.LATER if Reach.LATER in (reach, end) else min(reach, end)
            reads[source] = max(combined, reads.get(source, combined))
    return Lineage(reads, is_windowed)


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


@lru_cache(1_024)
def _tokens(sql: str) -> Sequence[Token]:
    try:
        return tokenize(sql, "spark")
    except SqlglotError:  # Spark will say what is wrong with it.
        return []


def _is_all_columns(before: Sequence[Token]) -> bool:
    is_count = [token.text.casefold() for token in before[-2:]] == ["count", "("]
    return bool(before) and before[-1].token_type in _BEFORE_ALL_COLUMNS and not is_count


def _references(sql: str, names: Sequence[str]) -> Iterator[tuple[str, Reach]]:
    """Yield the case-folded name of each column that it reads, and how far."""
    try:
        tree = parse_one(sql, read="spark")
    except SqlglotError:  # Spark takes more than sqlglot does, such as a column named `where`.
        reach = Reach.LATER if has_window(sql) else Reach.OWN
        yield from ((name.casefold(), reach) for name in names if mentions(sql, name))
        return
    for node in tree.find_all(exp.Column, exp.Star):
        if isinstance(node, exp.Column):
            name = ".".join(part.name for part in node.parts if not part.is_star).casefold()
            is_known = any(holds(name, known) or holds(known, name) for known in names)
            yield from [(name, _reach(node))] * is_known
        elif not isinstance(node.parent, exp.Count | exp.Column):
            yield from ((name.casefold(), _reach(node)) for name in names)


def _reach(node: exp.Expression) -> Reach:
    """PARTITION BY and ORDER BY read the row itself, so a frame applies only before OVER."""
    window = node.find_ancestor(exp.Window)
    if not window or not any(one is node for one in window.this.walk()):
        return Reach.OWN
    if shift := window.this.find(exp.Lag, exp.Lead):
        return _side(shift.args.get("offset"), is_back=isinstance(shift, exp.Lag))
    if not (frame := window.args.get("spec")):
        return Reach.OWN if window.args.get("order") else Reach.LATER
    if not (side := frame.args.get("end_side")):  # It ends at the current row.
        return Reach.OWN
    return _side(frame.args["end"], is_back=side.upper() == "PRECEDING")


def _side(offset: exp.Expression | str | None, is_back: bool) -> Reach:
    """An offset that is no plain number or interval may lie either way."""
    amount = offset.this if isinstance(offset, exp.Interval) else offset
    if isinstance(amount, exp.Neg):
        amount, is_back = amount.this, not is_back
    if amount is not None and not (isinstance(amount, exp.Literal) and amount.name[:1].isdigit()):
        return Reach.LATER
    if amount is not None and not set(amount.name) & set("123456789"):
        return Reach.OWN
    return Reach.EARLIER if is_back else Reach.LATER
