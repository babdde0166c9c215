"""Gives each column its role, and checks the roles against the schema before the scan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.config import Features, Rows
from logsieve.errors import InputError, listing
from logsieve.measures.target import LabelRules
from logsieve.sources.log import Log
from logsieve.state.entries import Roles
from logsieve.state.screen import Feature


def choose_roles(log: Log, rows: Rows) -> tuple[Roles, LabelRules]:
    label = quantity(log, rows.clicks, "--clicks") or log.find(rows.label or "", "--label")
    if rows.task in ("regression", "ranking") and label.type == "text":
        label = replace(label, type="integer", spelled=True)
    rules = LabelRules(label.name, rows.task, rows.positive, rows.negative_rate)
    impressions = quantity(log, rows.impressions, "--impressions")
    roles = Roles(label, impressions, quantity(log, rows.weight, "--weight"), rules.bins)
    if len({column.slot for column in roles.columns}) < len(roles.columns):
        raise InputError("The label, the impressions and the weight must be different columns.")
    refuse_ambiguous(log, roles.columns)
    return roles, rules


def quantity(log: Log, name: str | None, flag: str) -> Column | None:
    if name is None:
        return None
    column = log.find(name, flag)
    if column.type == "time":
        raise InputError(f"{flag}: column {name!r} holds dates, not numbers.")
    return column


def choose_features(log: Log, options: Features, taken: Sequence[Column]) -> list[Feature]:
    wanted = expand(log, options.features, "--features") if options.features else log.names
    chosen = set(wanted) - set(expand(log, options.exclude, "--exclude"))
    columns = [column for column in log.columns if column.name in chosen]
    columns = [column for column in columns if column.slot not in {c.slot for c in taken}]
    for name in set(options.features) & set(log.unusable):
        log.find(name, "--features")
    if not columns:
        raise InputError(f"No column is left to screen. The input has {listing(log.names)}.")
    if len(columns) > limits.FEATURES:
        raise InputError(
            f"There are {len(columns):,} features; the limit is {limits.FEATURES:,} in one run. "
            "Split them over runs with --features."
        )
    if repeated := [n for n, times in Counter(c.name for c in columns).items() if times > 1]:
        raise InputError(f"Several columns are named {listing(repeated)}. Rename or exclude them.")

    categorical = set(expand(log, options.categorical, "--categorical"))
    refuse_ambiguous(log, [column for column in columns if column.name not in categorical])
    caps: dict[str, int] = {}
    for cap in options.cap:
        pattern, _, count = cap.rpartition("=")
        caps |= dict.fromkeys(expand(log, [pattern], "--cap"), int(count))
    return [_feature(c, c.name in categorical, caps.get(c.name)) for c in columns]


def skipped_columns(log: Log, options: Features) -> list[str]:
    """Say which columns would have been features, had their type been supported."""
    wanted = expand(log, options.features, "--features") if options.features else log.names
    excluded = expand(log, options.exclude, "--exclude")
    return [
        f"Column {name!r} was skipped: it {reason}."
        for name, reason in log.unusable.items()
        if name in wanted and name not in excluded
    ]


def expand(log: Log, patterns: Iterable[str], flag: str) -> list[str]:
    """The names that the patterns stand for. A column's own name wins over commas and globs."""
    names = []
    for given in patterns:
        for pattern in [given] if log.matching(given) else filter(None, given.split(",")):
            found = log.matching(pattern) or log.matching(pattern.strip())
            found = found or [name for name in log.names if fnmatchcase(name, pattern.strip())]
            if not found:
                raise log.not_found(pattern.strip(), flag)
            names += found
    return list(dict.fromkeys(names))


def refuse_ambiguous(log: Log, columns: Iterable[Column]) -> None:
    for column in columns:
        if column.name in log.ambiguous:
            raise InputError(log.ambiguous[column.name])


def _feature(column: Column, categorical: bool, cap: int | None) -> Feature:
    as_number = not categorical and column.type != "text"
    if cap and not as_number:
        raise InputError(f"--cap needs a number, but {column.name!r} is a category.")
    as_category = not as_number or column.type == "integer"
    return Feature(column, as_number, as_category, cap, tuple(range(1, cap + 1)) if cap else ())
