"""The names of new columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count

from logsieve.jobs.transform import steps as steps

PLACEHOLDER = "{column}"
# More columns than this would make too long a name.
MOST_NAMED = 3


def stem_of(step: steps.Step, columns: Sequence[str]) -> str:
    joined = "_".join(columns)
    if step.name:
        return step.name.replace(PLACEHOLDER, joined)
    return f"{joined}_{step.op}" if len(columns) <= MOST_NAMED else step.op


def outputs_of(step: steps.Step, stem: str) -> list[str]:
    """Nothing, if only the scan can tell how many there are."""
    parts: Iterable[object]
    if isinstance(step, steps.OneHot):
        parts = []
    elif isinstance(step, steps.Hierarchical):
        parts = range(1, (step.depth or len(step.lengths)) + 1)
    elif isinstance(step, steps.Embedding):
        parts = range(1, step.dimensions + 1)
    elif isinstance(step, steps.Cross) and len(step.operator) > 1:
        parts = step.operator
    elif isinstance(step, steps.RowStats) and len(step.stats) > 1:
        parts = step.stats
    else:
        return [stem]
    return [f"{stem}_{part}" for part in parts]


def unused(names: Iterable[str], taken: set[str]) -> list[str]:
    """Number each name that is taken, in any letter case, as Spark compares them. Take them all."""
    found = []
    for name in names:
        tries = (f"{name}_{number}" if number > 1 else name for number in count(1))
        found.append(next(one for one in tries if one.casefold() not in taken))
        taken.add(found[-1].casefold())
    return found
