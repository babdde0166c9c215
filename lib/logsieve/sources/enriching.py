"""Adds the columns of --derive, --join and --history, each after those that it needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from logsieve.options.log import LogSettings
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.history.columns import with_history
from logsieve.sources.joins import with_join
from logsieve.sources.log import Log
from logsieve.sources.sql.derive import name_and_sql, with_sql


def enriched(log: Log, settings: LogSettings) -> Log:
    """A derived column comes last, unless a join or a history needs it as a key, time or label."""
    waiting = list(settings.derive)

    def having(log: Log, names: Iterable[str | None]) -> Log:
        due = needed_derives(waiting, " ".join(filter(None, names)))
        waiting[:] = [one for one in waiting if one not in due]
        return with_missing(
            _derived(log, due, settings.missing), settings.missing, of_known_columns=True
        )

    for join in settings.join:
        keys = [ours for ours, _ in join.key]
        log = with_join(having(log, [*keys, join.asof and settings.time]), join, settings)
    if settings.history:
        keys = [name for key in settings.history for name in key]
        roles = [*settings.label, settings.clicks, settings.impressions, settings.weight]
        log = with_history(having(log, [*keys, settings.time, *roles]), settings)
    return _derived(log, waiting, settings.missing)


def _derived(log: Log, derive: Sequence[str], markers: Sequence[str]) -> Log:
    """A marker may name a derived column that a later one uses, so then they come one by one."""
    for some in [[one] for one in derive] if markers else [derive]:
        log = with_sql(with_missing(log, markers, of_known_columns=True), some, None)
    return log


def needed_derives(derive: Sequence[str], wanted: str) -> list[str]:
    """Return the derived columns that a text names, and those that they name in turn."""
    due: list[str] = []
    for given in reversed(derive):
        name, sql = name_and_sql(given)
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", wanted, re.IGNORECASE):
            due, wanted = [given, *due], f"{wanted} {sql}"
    return due


def with_missing(log: Log, markers: Sequence[str], of_known_columns: bool = False) -> Log:
    """Apply --missing. A marker of an unknown column is an error, unless `of_known_columns`."""
    added = {column.name: list(log.markers.get(column.name, ())) for column in log.columns}
    for marker in markers:
        name, equals, value = marker.partition("=")
        if name and equals and of_known_columns and not log.matching(name):
            continue
        for target in [log.find(name, "--missing").name] if name and equals else added:
            added[target].append(value if equals else marker)
    columns = [
        replace(c, missing=tuple(dict.fromkeys([*c.missing, *added[c.name]]))) for c in log.columns
    ]
    given = {name: tuple(dict.fromkeys(own)) for name, own in added.items() if own}
    return replace(log, columns=columns, markers=given)


def with_gaps_counted(log: Log) -> Log:
    """Measure the match rates and the warm-up of the rows that are left, in one narrow scan."""
    if not log.gaps:
        return log
    sums = [f"{how}({gap.slot})" for gap in log.gaps for how in ("count", "min")]
    with reading_mistakes(log.description):
        rows, *found = log.frame.selectExpr("count(*)", *sums).collect()[0]
    rates, cautions = dict(log.match_rates), list(log.cautions)
    for gap, count, example in zip(log.gaps, found[::2], found[1::2], strict=True):
        share = count / max(rows, 1)
        rates |= {gap.table: 1 - share} if gap.table else {}
        cautions += [gap.warning(share, example)] if share > gap.tolerated else []
    scans = [*log.scans, "gaps"]
    return replace(log, gaps=[], match_rates=rates, cautions=cautions, scans=scans)
