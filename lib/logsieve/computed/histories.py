"""Adds the columns of --history to a log, after one narrow scan that surveys it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql.types import DoubleType, StringType, TimestampType

from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column
from logsieve.columns.zones import SECOND
from logsieve.computed.clocks import look_at, on_one_scale
from logsieve.computed.surveys import Survey, SurveyJob, as_timestamps, earlier_than
from logsieve.engine.flow import reducers
from logsieve.engine.scan import scan
from logsieve.engine.sinks import TO_DRIVER
from logsieve.errors import InputError, percent
from logsieve.features.clocks import NO_TIME, Clock
from logsieve.features.history.definition import (
    EVERYONE,
    HOUR,
    Definition,
    Label,
    Plan,
    combined,
    prior_hours,
    prior_stage,
)
from logsieve.features.history.exchange import NO_KEY, KeyFilter, Tiles
from logsieve.features.history.past import Past
from logsieve.features.history.windows import Window, seconds_of
from logsieve.features.stages import RowStage
from logsieve.kernels.arrays import Floats, Ints
from logsieve.kernels.hashing import Hashes
from logsieve.measures.inferred_type import check_words
from logsieve.measures.task import resolve_target
from logsieve.options.enriching import NEEDS_LABEL_DELAY, Enriching, History
from logsieve.options.log import LogSettings
from logsieve.sources.header import Header
from logsieve.sources.lineage import made_from
from logsieve.sources.log import Horizon, Log
from logsieve.sources.remarks import Shortfall
from logsieve.sources.roles import (
    choose_labels,
    expand,
    key_reading,
    label_names,
    lookup_key,
    reading_of,
)
from logsieve.sources.rows import RowSource

# A key with fewer rows than this is quick enough in one task.
LEAST_HEAVY_ROWS = 200_000
# With fewer rows in a sample than this, a key may only seem heavy.
LEAST_SAMPLED = 10
_TILES_PER_REDUCER, _MOST_TILES = 2, 1_024
_TOLERATED_SHORT, _TOLERATED_EARLY = 0.25, 0.5
# The year 5000 in seconds. A time in milliseconds since 1970 lies beyond it.
_LATEST = 1e11
_WRITTEN_DATE = re.compile(r"(19|20)?\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?")


def days_needed(settings: Enriching) -> int:
    """Return how many earlier days hold the past of a day's rows. The windows must be spans."""
    waits = settings.delay + seconds_of(settings.history_refresh or "0s")
    hours = prior_hours(settings.longest_window or 0) + -(-waits // 3_600)
    return -(-hours // 24)


@dataclass(frozen=True)
class KeptRows:
    """A random sample of a log's rows, which alone will be kept, in one scan after another."""

    # By the name of each column that may be a key, its hashes in those rows.
    hashes: Mapping[str, Hashes]
    # What the earlier surveys of the log found, by their jobs.
    surveys: dict[str, Survey] = field(default_factory=dict)


def with_histories(
    log: Log, histories: Sequence[History], settings: LogSettings, kept: KeptRows | None = None
) -> Log:
    """Add histories, none of which reads another."""
    definitions = _defined(log, histories, settings)
    plans, survey = _surveyed(log, definitions, settings, kept)
    time, ticks = definitions[0].time, plans[0].history.time
    _check_times(definitions, survey)
    way_out = " If it is a category, name it with --categorical."
    cautions = [*log.cautions, *check_words(survey.spellings, "--history", way_out)]
    log = replace(
        log, scans=[*log.scans, "history"], rows=survey.tally.rows_read, cautions=cautions
    )
    if label := next((one.label for one in definitions if one.label), None):
        found, options = _label_as_found(log, label, survey, settings)
        definitions = [replace(one, label=one.label and found) for one in definitions]
        if found != label:
            plans, survey = _surveyed(log, definitions, settings, kept)
        log = replace(log, history_label=options)

    keys = {plan.history.key: one.keys for one, plan in zip(definitions, plans, strict=True)}
    (times, _, *sampled), of_key = survey.sampled, dict[str, dict[str, Any]]()
    for at, (slot, readings) in enumerate(keys.items()):
        if not kept:
            of_key[slot] = {"tiles": _tiles(log, times, sampled[at].view(np.uint64))}
            continue
        own = [kept.hashes[one.name] for one in readings] or [np.full(len(times), EVERYONE)]
        hashes = combined(*own)
        tiles = _tiles(log, np.resize(times, len(hashes)), hashes)
        of_key[slot] = {"tiles": tiles, "kept_keys": KeyFilter.of(hashes)}
    for definition, plan in zip(definitions, plans, strict=True):
        history, prior = replace(plan.history, **of_key[plan.history.key]), plan.prior
        hours = prior and prior_stage(prior, Past(prior.streams[0].layout, survey.events))
        types = dict.fromkeys(plan.outputs.values(), DoubleType())
        log = log.computing(plan.stages(history, hours), types)
        taken = {name.casefold() for name in (*log.names, *log.added)}
        for name in (name for name in plan.outputs if name.casefold() in taken):
            log.check_free(name, "--history")
        log = replace(
            log,
            columns=[*log.columns, *(Column(n, slot, "float") for n, slot in plan.outputs.items())],
            added=log.added | plan.outputs,
            late=log.late | {one.name for one in _known_later(definition)},
            recipe=(*log.recipe, definition),
        )
    horizon = Horizon(survey.last, max(survey.wait, settings.delay * SECOND))
    log = replace(log, horizon=max(horizon, log.horizon or horizon))

    if time.reading.kind == "number" and time.form in (None, "s"):
        # Its seconds are a time to the scan too.
        as_time = Column(time.reading.name, f"{ticks}_as_time", "time")
        stage = RowStage([ticks], [as_time.slot], as_timestamps)
        log = replace(log.computing([stage], {as_time.slot: TimestampType()}), as_time=as_time)
    spans = [one.size for one in map(Window.named, settings.windows) if one.kind == "span"]
    if not spans or any(shortfall.slot == f"{ticks}_cold" for shortfall in log.shortfalls):
        return log
    warm = survey.first + max(spans) + settings.delay * SECOND
    share = float(np.mean((times < warm) & (times != NO_TIME)))
    shortfall = Shortfall(
        f"{ticks}_cold", partial(_of_warm_up, warm), _TOLERATED_SHORT, share=share
    )
    log = log.computing(
        [RowStage([ticks], [shortfall.slot], partial(earlier_than, warm))],
        {shortfall.slot: StringType()},
    )
    return replace(log, shortfalls=[*log.shortfalls, shortfall])


def _defined(log: Log, histories: Sequence[History], settings: LogSettings) -> list[Definition]:
    """Check the options against the log."""
    of_label = {name.casefold() for name in label_names(log, settings)}
    of_label |= {one.casefold() for name in [*of_label] for one in _knowing(log, name)}
    if settings.label_time:
        of_label |= {name.casefold() for name in _knowing(log, settings.label_time)}
    flags = {
        one.known: "--history" for one in settings.history if one.known and log.matching(one.known)
    }
    flags |= {one.known: "--history" for one in histories if one.known}
    flags |= {settings.label_time: "--label-time"} if settings.label_time else {}
    row = look_at(log, lookup_key(log, settings.time or "", "--time", settings), "--time")
    seen = [look_at(log, log.single(name, flag), flag) for name, flag in flags.items()]
    time, *others = on_one_scale(log, row, seen, next(reversed(flags.values()), "--history"))
    clocks = dict(zip(flags, others, strict=True))
    categorical = expand(log, getattr(settings, "categorical", []), None)
    refresh = seconds_of(settings.history_refresh or "0s") * SECOND

    found: list[Definition] = []
    for history in histories:
        names = [
            n.strip()
            for one in history.key
            for n in ([one] if log.matching(one) else one.split(","))
        ]
        keys = [key_reading(log, lookup_key(log, name, "--history", settings)) for name in names]
        one = Definition(keys, time, settings.windows, refresh=refresh)
        if history.of:
            column = log.single(history.of, "--history")
            reading = reading_of(log, column)
            is_category = reading.kind == "text" or column.name in categorical
            reading = key_reading(log, column) if is_category else reading
            known = [clocks[history.known]] if history.known else []
            one = replace(one, subject=reading, is_category=is_category, known=known)
            if not one.columns:
                raise InputError(
                    f"--history {history}: the distinct values of a category cannot decay. Add a "
                    "window such as 7d or last10."
                )
        else:
            one = replace(one, label=_label_as_guessed(log, settings))
        if not one.subject or one.subject.name.casefold() in of_label:
            if settings.label_delay is None and not settings.label_time:
                reads = f"{history.of!r} holds the label. " if history.of else ""
                raise InputError(reads + NEEDS_LABEL_DELAY)
            known = [*one.known, *([clocks[settings.label_time]] if settings.label_time else [])]
            one = replace(one, delay=settings.delay * SECOND, known=known)
        found += [] if one in found else [one]
    return found


def _knowing(log: Header, name: str) -> list[str]:
    return [one for own in log.matching(name) for one in (own, *made_from(own, log.derived))]


def _known_later(definition: Definition) -> list[Reading]:
    is_late = definition.subject and (definition.known or definition.delay)
    own = [definition.subject] if definition.subject and is_late else []
    return [*own, *(clock.reading for clock in definition.known)]


def _label_as_guessed(log: Log, settings: LogSettings) -> Label:
    """Most labels are numbers, or true and false. If this one is not, the survey is repeated."""
    [(roles, rules), *others] = choose_labels(log, settings)
    if others:
        raise InputError("--history takes one label. Run once for each.")
    label, impressions, weight = (
        reading_of(log, column) if column else None
        for column in (roles.label, roles.impressions, roles.weight)
    )
    assert label
    is_words = label.kind in ("text", "boolean") and rules.task not in ("regression", "ranking")
    positive = None if impressions else rules.positive or ("1" if is_words else None)
    return Label(label, impressions, weight, positive, negative_rate=rules.negative_rate)


def _label_as_found(
    log: Log, guess: Label, survey: Survey, settings: LogSettings
) -> tuple[Label, dict[str, str]]:
    """Decide from its values what the label is, as a scan does. Return that as options too."""
    [(_, rules)] = choose_labels(log, settings)
    if not survey.label or not len(labels := survey.label.labels):
        return guess, {}
    target = resolve_target(labels, replace(rules, one_class_ok=True))
    if target.task == "continuous":
        return replace(guess, positive=None), {"task": "regression"}
    if target.task == "multiclass":
        raise InputError(
            f"--history adds labels up, and {rules.name!r} has {len(target.classes)} classes. "
            "Name the one to count with --positive."
        )
    positive = target.classes[1]
    tries = [replace(guess, positive=positive, as_truth=one) for one in (True, False)]
    for label in (guess, *tries):
        values = [*map(label.value_of, labels.names)] if label.positive else labels.least_values
        if np.array_equal(values, target.class_of) and (label.positive or not labels.words):
            break
    return label, {"positive": positive}


def _surveyed(
    log: Log, definitions: Sequence[Definition], settings: LogSettings, kept: KeptRows | None
) -> tuple[list[Plan], Survey]:
    """The sample holds the time's ticks and its seconds, each key's hash, and each later time.

    The kept rows are a sample of the keys already.
    """
    slots = {r.name: log.single(r.name, "").slot for one in definitions for r in one.readings}
    plans = [definition.plan(slots) for definition in definitions]
    for plan in plans:
        log = log.computing(plan.stages(plan.history, plan.prior))
    time, first = definitions[0].time, plans[0].history
    seconds = RowStage([slots[time.reading.name]], ["_logsieve_seconds"], time.seconds)
    keys = dict.fromkeys(plan.history.key for plan in plans if not kept)
    known = {
        plan.read(c, "ticks", [c.reading]): c
        for d, plan in zip(definitions, plans, strict=True)
        for c in d.known
    }
    lags = {stream.lag for plan in plans for stream in plan.history.streams if stream.lag}
    prior = next((plan.prior for plan in plans if plan.prior), None)
    roles = choose_labels(log, settings)[0][0] if prior else None
    if roles and (roles.impressions or settings.task in ("regression", "ranking")):
        roles = None
    roles = roles and replace(roles, weight=None)
    added = (one.subject.name for one in definitions if one.subject and not one.is_category)
    # A run that has drawn a sample has screened its columns already.
    texts = [
        c for name in dict.fromkeys(added) if (c := log.single(name, "")).from_text and not kept
    ]
    job = SurveyJob(first.time, [*seconds.makes, *keys, *known], sorted(lags), roles, prior, texts)
    log = replace(log.computing([seconds]), kept=())
    surveys = kept.surveys if kept else {}
    if not (survey := surveys.get(repr(job))):
        [survey] = scan(log, job, TO_DRIVER, reader=settings.reader, shards=1, size=None).results
        surveys[repr(job)] = survey
    survey.tally.refuse_if_unusable()
    for clock, ticks in zip(known.values(), survey.sampled[2 + len(keys) :], strict=True):
        _check_known(clock, survey.sampled[0], ticks)
    return plans, survey


def _check_known(clock: Clock, times: Ints, known: Ints) -> None:
    both = (times != NO_TIME) & (known != NO_TIME)
    if both.any() and (share := np.mean(known[both] < times[both] - HOUR)) > _TOLERATED_EARLY:
        raise InputError(
            f"{clock.reading.name!r} lies over an hour before the row's own time in "
            f"{percent(share)} of the rows, so it cannot be when they became known. It must be a "
            "time, in the same zone and unit. For a wait in seconds, use something like --derive "
            "'arrived=timestampadd(second, wait, ts)'."
        )


def _check_times(definitions: Sequence[Definition], survey: Survey) -> None:
    time, seconds = definitions[0].time, np.unique(survey.sampled[1].view(np.float64))
    seconds = seconds[~np.isnan(seconds)]
    if len(seconds) and time.reading.kind == "number" and not time.form:
        windows = map(Window.named, definitions[0].windows)
        shortest = min((one.size for one in windows if one.kind == "span"), default=0)
        _check_seconds(time.reading.name, seconds, shortest // SECOND)
    if survey.last == NO_TIME:
        name = time.reading.name
        raise InputError(f"--history needs times, and no row has one in {name!r} (--time).")


def _check_seconds(name: str, seconds: Floats, shortest: int) -> None:
    """Refuse a numeric time that is not in seconds. `seconds` are some values, ascending."""
    first, last = seconds[0], seconds[-1]
    if max(-first, last) >= _LATEST:
        held, sql = "numbers too large for seconds since 1970", "timestamp_millis(bigint({}))"
    elif all(t % 1 == 0 and _WRITTEN_DATE.fullmatch(f"{t:.0f}") for t in seconds):
        held = f"numbers such as {first:.0f}, which spell dates"
        # Eight digits that start with 19 or 20 could also be yyMMddHH.
        forms = {6: "yyMMdd", 8: "yyyyMMdd" if 19e6 <= first < 21e6 else "yyMMddHH"}
        form = forms.get(len(f"{first:.0f}"), "yyyyMMddHH")
        sql = f'to_timestamp_ntz(string(bigint({{}})), "{form}")'
    elif last - first < shortest and last < 1e8:
        held = f"{first:g} to {last:g}, which as seconds are less than a window"
        sql = "timestamp_seconds({} * 86400)"
    else:
        return
    raise InputError(
        f"--history reads a number as seconds, but {name!r} holds {held}. Make a timestamp "
        f"of it, with something like --derive 'at={sql.format(name)}' --time at."
    )


def _tiles(log: RowSource, times: Ints, keys: Hashes) -> Tiles | None:
    """Find the heavy keys in a sample. One that it misses costs only time."""
    rows = log.rows or 0
    count = reducers(log.frame.sparkSession, rows)
    distinct, sizes = np.unique(keys[(keys != NO_KEY) & (times != NO_TIME)], return_counts=True)
    least = (
        max(rows / count / _TILES_PER_REDUCER, LEAST_HEAVY_ROWS) if count > 1 else LEAST_HEAVY_ROWS
    )
    if not len(heavy := distinct[sizes >= max(least * len(keys) / rows, LEAST_SAMPLED)]):
        return None
    times = np.sort(times[np.isin(keys, heavy) & (times != NO_TIME)])
    tiles = min(_TILES_PER_REDUCER * count, _MOST_TILES)
    return Tiles(heavy, np.unique(times[np.arange(1, tiles) * len(times) // tiles]))


def _of_warm_up(warm: int, share: float, _: str) -> str:
    since = datetime(1970, 1, 1) + timedelta(seconds=warm // SECOND)
    return (
        f"{percent(share)} of the rows have less history than the longest window, so their "
        f"counts are too low. They are whole from {since} UTC on. Give the input earlier days, "
        "or leave out the rows before then."
    )
