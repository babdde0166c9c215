"""Chooses the columns to screen, and checks what was asked of them before the scan."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.errors import InputError, listing
from logsieve.options.features import Features
from logsieve.sources.log import Log
from logsieve.sources.roles import expand, refuse_ambiguous
from logsieve.state.features import Feature


def choose_features(
    log: Log, options: Features, taken: Sequence[Column], context: Sequence[Column]
) -> list[Feature]:
    """Return the features to screen.

    The `taken` columns, such as the label, are never features. The `context` columns, such as the
    segment, the event's times and whatever is known only later are features only if --features
    gives their exact names.
    """
    context = [*context, *log.times, *(c for c in log.columns if c.name in log.late)]
    for name in set(options.features) & set(log.unusable):
        log.find(name, "--features")
    crosses = [_cross(log, given, taken) for given in options.cross]
    named = {name for given in options.features for name in (given, *given.split(","))}
    left_out = {c.slot for c in taken} | {c.slot for c in context if c.name not in named}
    wanted, parents = _wanted(log, options), {p.slot for cross in crosses for p in cross.parents}
    columns = [
        column
        for column in log.columns
        if (column.name in wanted and column.slot not in left_out) or column.slot in parents
    ]
    if not columns:
        raise InputError(f"No column is left to screen. The input has {listing(log.names)}.")

    categorical = set(expand(log, options.categorical, "--categorical"))
    refuse_ambiguous(log, [column for column in columns if column.name not in categorical])
    caps = _by_column(log, options.cap, "--cap")
    separators = _by_column(log, options.lists, "--lists")
    features = [
        _feature(c, c.name in categorical, caps.get(c.name), separators.get(c.name))
        for c in columns
    ]
    features += dict.fromkeys(crosses)
    if len(features) > limits.FEATURES:
        raise InputError(
            f"There are {len(features):,} features; the limit is {limits.FEATURES:,} in one run. "
            "Split them over runs with --features."
        )
    if repeated := [n for n, times in Counter(f.name for f in features).items() if times > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Rename or exclude them.")
    return features


def reading_warnings(log: Log, options: Features) -> list[str]:
    wanted = _wanted(log, options)
    skipped = {name: f"was skipped: it {reason}." for name, reason in log.unusable.items()}
    marked = {
        name: f"holds {marker!r}, read as missing. If it is a value, add --not-missing {marker}."
        for name, marker in log.marked.items()
    }
    alike: dict[str, list[str]] = defaultdict(list)
    for name, what in (*skipped.items(), *marked.items(), *log.notes):
        if name in wanted:
            alike[what].append(name)
    return [
        f"{'Each of the columns' if len(names) > 1 else 'Column'} {listing(names)} {what}"
        for what, names in alike.items()
    ]


def _wanted(log: Log, options: Features) -> set[str]:
    wanted = expand(log, options.features, "--features") if options.features else log.names
    return set(wanted) - set(expand(log, options.exclude, "--exclude"))


def _by_column(log: Log, settings: Sequence[str], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for setting in settings:
        # Split at the last = that has a value after it, so that `tags==` names the separator =.
        pattern = setting[:-1].rpartition("=")[0]
        if not pattern:
            raise InputError(f"{flag} must be a column, = and a value, not {setting!r}.")
        found |= dict.fromkeys(expand(log, [pattern], flag), setting[len(pattern) + 1 :])
    return found


def _feature(column: Column, categorical: bool, cap: str | None, separator: str | None) -> Feature:
    if separator:
        if column.shape != "single" or not (column.from_text or column.type == "text"):
            raise InputError(f"--lists needs text, which {column.name!r} is not.")
        column = replace(column, type="text", shape="list", separator=separator)
    elif categorical and column.shape == "vector":
        raise InputError(f"--categorical: {column.name!r} is a vector of numbers.")
    as_number = not categorical and column.type != "text" and column.shape == "single"
    if cap and not as_number:
        raise InputError(f"--cap needs a number, but {column.name!r} is a category.")
    as_category = not as_number or column.type == "integer"
    if not cap:
        return Feature(column, as_number, as_category)
    return Feature(column, as_number, as_category, int(cap), tuple(range(1, int(cap) + 1)))


def _cross(log: Log, given: Sequence[str], taken: Sequence[Column]) -> Feature:
    parents = tuple(log.single(name, "--cross") for name in expand(log, given, "--cross"))
    if len(parents) < 2:
        raise InputError(f"--cross needs two different columns, as A,B, not {listing(given)}.")
    for parent in parents:
        if parent.slot in {column.slot for column in taken}:
            raise InputError(f"--cross: {parent.name!r} is the label, the weight or the baseline.")
    name = "*".join(parent.name for parent in parents)
    return Feature(Column(name, "", "text"), as_number=False, as_category=True, parents=parents)
