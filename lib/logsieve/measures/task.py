"""Decides from the label's values what the task is."""

import shlex
from dataclasses import replace

import numpy as np

from logsieve import limits
from logsieve.columns.spelling import number_text
from logsieve.errors import InputError, counted, listing, suggestion
from logsieve.measures.buckets import quantile_buckets, spans_of
from logsieve.measures.target import TRUTHS, LabelRules, Target, class_key, sort_key
from logsieve.state.labels import Labels
from logsieve.state.tally import Tally

LABEL_BUCKETS = 16
# Beside a label's two commonest values, the others are strays in one row, or in this share.
_STRAY_SHARE = 0.001
_LEAST_ROWS_FOR_STRAYS = 20


def usable_target(tally: Tally, labels: Labels, rules: LabelRules) -> Target:
    tally.refuse_if_unusable()
    target = resolve_target(labels, rules)
    if target.task != "binary" and not rules.task:
        _refuse_strays(target, rules.name)
    return target


def _refuse_strays(target: Target, name: str) -> None:
    """One row of totals would turn two classes into another task. So would a rare true value."""
    labels = target.labels
    names, events = target.classes, target.events
    if target.task == "continuous":
        names, events = labels.names, labels.totals.by_label("events", len(labels))
    order, total = np.argsort(events, kind="stable"), events.sum()
    others, usual = order[:-2], np.sort(order[-2:])
    strays = events[others].sum()
    # Revenue that is nearly always 0 has no second class.
    most = min(max(1, _STRAY_SHARE * total), events[usual].min() / 3)
    if total < _LEAST_ROWS_FOR_STRAYS or not 0 < strays <= most:
        return
    if target.task == "continuous" and (labels.numbers.lower != labels.numbers.upper)[usual].any():
        return
    odd = [names[at] for at in sorted(others) if events[at]]
    task = "regression" if target.task == "continuous" else "classification"
    raise InputError(
        f"The label {name!r} is {names[usual[0]]!r} or {names[usual[1]]!r} in all but "
        f"{counted(strays, 'row')} of {total:,.0f}, where it is {listing(odd, 3)}. If that is a "
        f"total or a mistake, leave it out with --missing {shlex.quote(f'{name}={odd[0]}')}. If it "
        f"is a true value, add --task {task}, or name the positive class with --positive."
    )


def resolve_target(labels: Labels, rules: LabelRules) -> Target:
    """Read two values as binary, other numbers as continuous, and other text as multiclass."""
    numbers = labels.numbers
    exact = numbers.is_exact
    if len(labels) < 2 and exact and not rules.one_class_ok:
        raise _one_class(rules, labels.names)
    wants_classes = rules.bins == limits.CLASSES
    if rules.task in ("regression", "ranking") and labels.words:
        raise InputError(
            f"--task {rules.task} needs a numeric label, but {rules.name!r} holds "
            f"{listing(labels.words, 3)}."
        )
    if not exact and wants_classes:
        raise InputError(
            f"The label {rules.name!r} has more than {limits.CLASSES:,} values, too many for "
            "classes. For a continuous label, leave out --task classification and --positive."
        )
    if labels.words and len(numbers) and not wants_classes and not _all_truths(labels):
        raise InputError(
            f"The label {rules.name!r} holds numbers, and also {listing(labels.words, 3)}. If that "
            "means no label, name it with --missing; if it is a class, add --task classification; "
            "if it is a header, check --no-header."
        )
    is_number = not labels.words and not wants_classes and (len(labels) > 2 or not exact)
    if is_number or rules.task in ("regression", "ranking"):
        target = _continuous(labels)
    else:
        target = _classes(labels, rules)
    if rules.negative_rate is None:
        return target
    if target.task != "binary":
        raise InputError(
            f"--negative-rate needs a label with two classes, but {rules.name!r} is {target.task}."
        )
    return replace(target, negative_weight=1 / rules.negative_rate)


def _continuous(labels: Labels) -> Target:
    class_of = quantile_buckets(labels.totals.by_label("weight", len(labels)), LABEL_BUCKETS)
    first, last = spans_of(class_of)
    names = [
        number_text(low) if low == high else f"{number_text(low)}..{number_text(high)}"
        for low, high in zip(labels.numbers.lower[first], labels.numbers.upper[last], strict=True)
    ]
    return Target("continuous", labels, names, class_of)


def _classes(labels: Labels, rules: LabelRules) -> Target:
    """Spellings that differ only in letter case are one class, as are 1, yes and true."""
    names = labels.names
    as_truth = _all_truths(labels)
    keys = [sort_key(name, as_truth) for name in names]
    ordered = sorted(set(keys))
    classes = [names[keys.index(key)] for key in ordered]
    class_of = np.array([ordered.index(key) for key in keys])
    if len(classes) < 2:
        if not rules.one_class_ok or not classes or not (as_truth or rules.positive):
            raise _one_class(rules, classes)
        positive = rules.positive or "1"
        if class_key(classes[0]) == class_key(positive) or (not rules.positive and keys[0][1]):
            negative = "0" if class_key(positive) == "1" else f"not {positive}"
            return Target("binary", labels, [negative, classes[0]], class_of + 1, against_rest=True)
        return Target("binary", labels, [classes[0], positive], class_of, against_rest=True)
    if rules.positive is None:
        return Target("binary" if len(classes) == 2 else "multiclass", labels, classes, class_of)

    wanted = sort_key(rules.positive.strip(), as_truth)
    if wanted not in ordered:
        raise InputError(
            f"--positive {rules.positive!r} is not a value of the label {rules.name!r}, which "
            f"holds {listing(classes)}.{suggestion(rules.positive, classes)}"
        )
    positive = classes.pop(ordered.index(wanted))
    negative = classes[0] if len(classes) == 1 else f"not {positive}"
    class_of = (class_of == ordered.index(wanted)).astype(np.intp)
    return Target("binary", labels, [negative, positive], class_of, against_rest=True)


def _all_truths(labels: Labels) -> bool:
    return set(labels.numbers.lower) <= {0, 1} and all(
        word.casefold() in TRUTHS or word in ("0", "1") for word in labels.words
    )


def _one_class(rules: LabelRules, names: list[str]) -> InputError:
    return InputError(
        f"The label {rules.name!r} has only one class ({listing(names)}), so there is nothing to "
        "predict. Check the label column and any filter on the rows."
    )
