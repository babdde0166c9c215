"""What a job concludes, as data that the terminal, the page and the chat each draw in their way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, Literal

from logsieve.errors import printable, shortened

Row = dict[str, Any]
_LONGEST_NAME = 60
_MOST_LISTED = 5


@dataclass(frozen=True)
class Span:
    """A stretch of a sentence. It is plain text, whatever characters it holds."""

    text: str
    # Whether it is one of the user's names, which is set apart from the words around it.
    is_name: bool = False
    # The row that the page shows when it is clicked: the row's kind, and its number.
    link: tuple[Literal["rank", "alert", "comparison"], int] | None = None


class Sentence(tuple[Span, ...]):
    """One sentence or a few. `str` gives them as text that is safe to print."""

    def __str__(self) -> str:
        return printable("".join(span.text for span in self))

    def __repr__(self) -> str:
        return repr(str(self))


Words = Sentence | Span | str


@dataclass(frozen=True)
class Decision:
    """One conclusion of a run, such as which features to keep. `str` gives it as text.

    Attributes:
        tone: `good`, `bad`, `care` for what needs a look, or `plain`.
        tag: The kind of decision, such as `Keep`, `Check`, `Wins` or `Alert`.
        lead: The decision in a sentence, whose wording may change.
        details: The sentences that support it.
        subjects: Every feature, model or slice that it is about.
        table: If the details are a list of this table's rows, its name.
        label: The name of the label column that it holds for.
        failed_on: Those of its findings that `fail_on` names. With any, the command exits with 3.
    """

    tone: Literal["good", "bad", "care", "plain"]
    tag: str
    lead: Sentence
    details: Sequence[Sentence] = field(default=(), repr=False)
    subjects: Sequence[str] = ()
    table: str = field(default="", repr=False)
    label: str = ""
    failed_on: Sequence[str] = field(default=(), repr=False)

    @property
    def first_details(self) -> list[Sentence]:
        """The details, of which a long list is cut to its first few."""
        if not self.table or (rest := len(self.details) - _MOST_LISTED) <= 0:
            return list(self.details)
        more = say("… and {} more in the table `{}`.", f"{rest:,}", self.table)
        return [*self.details[:_MOST_LISTED], more]

    def __str__(self) -> str:
        return f"{self.tag}: {joined([self.lead, *self.first_details])}"


def say(template: str, *parts: Words) -> Sentence:
    """Put each part in the place of a `{}` of the template. No part is read as a template."""
    return joined(chain(*zip_longest(template.split("{}"), parts, fillvalue="")), "")


def joined(parts: Iterable[Words], between: str = " ") -> Sentence:
    spans: list[Span] = []
    for at, part in enumerate(parts):
        spans += [Span(between)] * bool(at)
        own = Span(part) if isinstance(part, str) else part
        spans += [own] if isinstance(own, Span) else own
    return Sentence(span for span in spans if span.text)


def named(name: str) -> Span:
    return Span(shortened(name, _LONGEST_NAME), is_name=True)


def linked(feature: Row) -> Span:
    """Return the name in a row of `features`, as a link that opens its chart."""
    return Span(named(feature["feature"]).text, True, ("rank", feature["rank"]))


def listed(items: Iterable[Words], most: int = 8) -> Sentence:
    """Return "a, b and c", or "a, b and 5 more"."""
    parts = list(items)
    if len(parts) > most + 1:
        parts[most:] = [f"{len(parts) - most:,} more"]
    if len(parts) > 1:
        parts[-2:] = [say("{} and {}", *parts[-2:])]
    return joined(parts, ", ")


def names_of(rows: Iterable[Row], column: str = "feature") -> list[str]:
    return [row[column] for row in rows]
