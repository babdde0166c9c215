"""Tells whether a model's whole numbers are classes or scores, and which classes it adds.

A model may name a class that these rows' label lacks. That is still a class, and predicting it is
an error of its own, so the model is judged on the label's classes and its own together.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from logsieve.errors import listing
from logsieve.measures.target import Target, class_key, sort_key

# A column with more whole numbers than this is plainly a count or a rank, and gets no warning.
_MOST_DOUBTFUL_VALUES = 32


def are_classes(values: Collection[str], target: Target, listed: Iterable[str]) -> bool:
    """Return whether a column of these whole numbers holds classes. `listed` is --classes."""
    if target.task == "multiclass" or target.names_classes(list(values)):
        return True
    return not _is_flag(values) and _keys(values) <= _keys(listed)


def read_as_scores(values: Collection[str], target: Target) -> list[str]:
    """Warn of whole numbers that were read as scores, if they look like the label's classes."""
    looks_alike = _keys(values) & _keys(target.labels.names)
    if _is_flag(values) or not looks_alike or len(values) > _MOST_DOUBTFUL_VALUES:
        return []
    ordered = sorted(values, key=float)
    classes = ",".join(sorted(_keys([*target.labels.names, *values]), key=_order))
    return [
        f"holds the whole numbers {listing(ordered)}, which were read as scores because the label "
        f"lacks some of them. If they are predicted classes, add --classes={classes}."
    ]


def with_classes(target: Target, names: Iterable[str]) -> Target:
    """Return the target with those of a model's classes that it lacks, after its own."""
    known = _keys(target.classes)
    # Of several spellings of one class, the first in sorted order names it.
    spellings = {class_key(name): name.strip() for name in sorted(names, reverse=True)}
    added = [spellings[key] for key in sorted(spellings.keys() - known, key=_order)]
    if not added:
        return target
    return replace(target, task="multiclass", classes=[*target.classes, *added], against_rest=False)


def never_in_label(judged: Target, target: Target) -> list[str]:
    """Warn of the classes that `with_classes` added, since a misspelling would look the same."""
    added = judged.classes[len(target.classes) :]
    warning = f"predicts {listing(added)}, which the label never is. Such a row counts as wrong."
    return [warning] if added else []


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(class_key, names))


def _is_flag(values: Iterable[str]) -> bool:
    return _keys(values) <= {"0", "1"}


def _order(key: str) -> tuple[int, float, str]:
    return sort_key(key, as_truth=False)
