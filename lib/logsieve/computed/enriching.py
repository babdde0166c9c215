"""Adds the columns of --derive, --join and --history, each after those that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from logsieve.computed.histories import KeptRows, with_histories
from logsieve.computed.joins import with_join
from logsieve.computed.surveys import GapJob
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import EmptyInput
from logsieve.options.enriching import History
from logsieve.options.log import LogSettings
from logsieve.sources.lineage import holds, mentions
from logsieve.sources.log import Log
from logsieve.sources.sql.derive import name_and_sql, with_derived


def enriched(log: Log, settings: LogSettings, kept: KeptRows | None = None) -> Log:
    """A derived column comes last, unless a join or a history needs it."""
    waiting = list(settings.derive)
    names = [*log.names, *(name_and_sql(one)[0] for one in waiting)]
    histories = [history.among(names) for history in settings.history]
    roles = [settings.impressions, settings.weight]
    shared = [*settings.label_spellings, *roles, settings.time, settings.label_time]

    def having(log: Log, wanted: Iterable[str | None]) -> Log:
        due = needed_derives(waiting, wanted)
        waiting[:] = [one for one in waiting if one not in due]
        return _derived(log, due, settings.missing)

    def is_ready(history: History) -> bool:
        sql = [name_and_sql(one)[1] for one in needed_derives(waiting, [*history.names, *shared])]
        later = {name for one in histories for name in one.possible_names(settings.windows)}
        return later.isdisjoint(history.names) and not any(
            mentions(one, name) for one in sql for name in later
        )

    for join in settings.join:
        keys = [ours for ours, _ in join.key]
        log = with_join(having(log, [*keys, join.asof and settings.time]), join, settings)
    while histories:
        ready = [*filter(is_ready, histories)] or histories
        histories = [one for one in histories if one not in ready]
        log = having(log, [*(name for one in ready for name in one.names), *shared])
        log = with_histories(log, ready, settings, kept)
    return _derived(log, waiting, settings.missing)


def _derived(log: Log, derive: Sequence[str], markers: Sequence[str]) -> Log:
    """A marker may name a derived column that a later one uses, so they come one by one."""
    log = with_missing(log, markers, of_known_columns=True)
    for one in derive:
        log = _marked(with_derived(log, [one]), markers, start=len(log.columns))
    return log


def needed_derives(derive: Sequence[str], wanted: Iterable[str | None]) -> list[str]:
    """Return the derived columns among these names, and those that they read in turn."""
    names, due = [*filter(None, wanted)], list[str]()
    for given in reversed(derive):
        name = name_and_sql(given)[0]
        is_read = any(mentions(name_and_sql(later)[1], name) for later in due)
        if is_read or any(holds(name, one) for one in names):
            due.insert(0, given)
    return due


def with_missing(log: Log, markers: Sequence[str], of_known_columns: bool = False) -> Log:
    """Apply --missing. A marker of an unknown column is an error, unless `of_known_columns`."""
    for name, equals, _ in (marker.partition("=") for marker in markers):
        if name and equals and (log.matching(name) or not of_known_columns):
            log.find(name, "--missing")
    return _marked(log, markers)


def _marked(log: Log, markers: Sequence[str], start: int = 0) -> Log:
    """Give the markers to the columns from `start` on."""
    columns, given = list(log.columns), dict(log.markers)
    for name, equals, value in (marker.partition("=") for marker in markers):
        named = log.matching(name) if name and equals else None
        own = value if equals else name
        for at, column in enumerate(columns[start:], start):
            if named is None or column.name in named:
                given[column.name] = tuple(dict.fromkeys([*given.get(column.name, ()), own]))
                columns[at] = replace(column, missing=tuple(dict.fromkeys([*column.missing, own])))
    return replace(log, columns=columns, markers=given)


def with_shortfalls_counted(log: Log, reader: str) -> Log:
    """Measure the match rates and the warm-up of the rows that are left, in one narrow scan."""
    found = {
        one.slot: (one.share, "")
        for one in log.shortfalls
        if one.share is not None and not log.kept
    }
    if slots := [one.slot for one in log.shortfalls if one.slot not in found]:
        log = replace(log, scans=[*log.scans, "gaps"])
        try:
            [tally] = scan(
                log, GapJob(slots), TO_DRIVER, reader=reader, shards=1, size=None
            ).results
        except EmptyInput:
            return replace(log, shortfalls=[])
        for slot in slots:
            found[slot] = tally.wrong.get(slot, 0) / tally.rows_read, tally.examples.get(slot, "")
    rates, cautions = dict(log.match_rates), list(log.cautions)
    for one in log.shortfalls:
        share, example = found[one.slot]
        rates |= {one.table: 1 - share} if one.table else {}
        cautions += [one.warning(share, example)] if share > one.tolerated else []
    return replace(log, shortfalls=[], match_rates=rates, cautions=cautions)
