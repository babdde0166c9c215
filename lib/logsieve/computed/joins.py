"""--join: a left join with a side table that never changes the number of rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.types import LongType, StringType

from logsieve.columns.decode import contiguous
from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column, Kind
from logsieve.computed.clocks import look_at, on_one_scale
from logsieve.computed.surveys import unmatched
from logsieve.engine.flow import Route, table_of
from logsieve.engine.scan import known_causes
from logsieve.errors import InputError, percent, shortened
from logsieve.features.lookups import KEY, SINCE, Lookup, Table, key_of, refuse_flaws, taken
from logsieve.features.recipe import SideTable
from logsieve.features.stages import Makers, Rows, RowStage, Stage, as_arrow
from logsieve.locations import is_path, is_table
from logsieve.options.enriching import A_DATAFRAME, Join
from logsieve.options.log import LogSettings
from logsieve.redaction import redacted
from logsieve.sources.lineage import holds
from logsieve.sources.log import Log
from logsieve.sources.opening import open_input
from logsieve.sources.remarks import Shortfall
from logsieve.sources.roles import expand, lookup_key, refuse_ambiguous
from logsieve.sources.sql.visible import visible

# A table of up to so many values and bytes is sent to every task. A larger one is shuffled.
TASK_VALUES, TASK_BYTES = 10_000_000, 100 << 20
_TOLERATED_MISSES = 0.2
# The reading options that hold for a side table too. Its format and separator are detected.
_SHARED = ("encoding", "decimal", "date_order", "not_missing")
_CAVEAT = (
    "It was joined without `asof`. If {} holds today's values, they may have been learnt from "
    "these very rows, which is a leak."
)


def with_join(log: Log, join: Join, settings: LogSettings) -> Log:
    table = _table_name(join, log)
    flag, prefix = f"--join {table}", f"_logsieve_joined_{len(log.joined)}"
    # A text file's header is found by a name that it must hold.
    reading = LogSettings(label=[join.key[0][1]], **settings.model_dump(include={*_SHARED}))
    side = open_input(log.frame.sparkSession, join.input, reading)
    pairs = [(lookup_key(log, a, flag, settings), side.single(b, flag)) for a, b in join.key]
    ours, theirs = zip(*pairs, strict=True)
    refuse_ambiguous(log, ours)
    refuse_ambiguous(side, theirs)
    # Not every job has --categorical, and it may name columns that are still to be made.
    categorical = expand(log, getattr(settings, "categorical", []), None)
    readings = [_readings(log, pair, pair[0].name in categorical, flag) for pair in pairs]
    our_keys, their_keys = ([*own] for own in zip(*readings, strict=True))
    since = side.single(join.asof, flag) if join.asof else None
    side = replace(side, reads_as_stored=log.reads_as_stored)
    log, side, part = _with_their_columns(log, side, join, table, theirs, since)

    keyed = RowStage([column.slot for column in theirs], [KEY], partial(key_of, their_keys))
    side = side.computing([keyed], {KEY: StringType()})
    columns = {prefix + own: own for own in (*part.stored.values(), *part.seen.values())}
    first, is_whole = first_rows(side, [KEY, *columns.values(), *([since.slot] if since else [])])
    refuse_flaws(first, flag)
    key, time = f"{prefix}_key", f"{prefix}_time" if since else None
    stages = [RowStage([column.slot for column in ours], [key], partial(key_of, our_keys))]
    if since and time:
        own = log.single(settings.time or "", "--time")
        seen = look_at(log, own, flag), look_at(side, since, flag, contiguous(first[since.slot]))
        now, then = on_one_scale(log, seen[0], seen[1:], flag, side=True)
        side = side.computing([RowStage([since.slot], [SINCE], then.ticks)], {SINCE: LongType()})
        first = first.append_column(SINCE, [then.ticks(contiguous(first[since.slot]))])
        stages.append(RowStage([own.slot], [time], now.ticks))
        part = replace(part, time=now)
    known = Table(first, flag, join.asof)
    if not len(known.rows):
        timed = f", and a time in {join.asof!r}" if join.asof else ""
        raise InputError(f"{flag}: no row of the table has a key{timed}.")

    example = shortened(pc.min(known.rows[KEY]).as_py())
    shortfall = Shortfall(
        f"{prefix}_unmatched",
        lambda share, missed: (
            f"{flag} matches only {percent(1 - share)} of the rows. The key {missed!r} finds no "
            f"{'earlier ' if join.asof else ''}row there; the table's keys look like {example!r}."
        ),
        _TOLERATED_MISSES,
        table,
    )
    lookup = Lookup(key, time, columns | {f"{prefix}_found": KEY}, flag, join.asof)
    log = looking_up(log.computing(stages), lookup, side, known if is_whole else None)
    log = log.computing(
        [RowStage([key, f"{prefix}_found"], [shortfall.slot], unmatched)],
        {shortfall.slot: StringType()},
    )
    return replace(
        log,
        shortfalls=[*log.shortfalls, shortfall],
        recipe=(*log.recipe, replace(part, keys=our_keys)),
    )


def first_rows(side: Log, slots: Sequence[str]) -> tuple[pa.Table, bool]:
    """Collect a side table's rows, as many as a task may hold. Also tell whether those are all."""
    route = Route.of(side, slots)
    most = TASK_VALUES // max(len(route.stored), 5)
    with known_causes(side.description):
        first = table_of(side.frame.selectExpr(*route.stored).limit(most + 1))
    rows = Rows(first, Makers(route.stages))
    first = pa.table({slot: as_arrow(rows[slot]) for slot in route.slots})
    return first, len(first) <= most and first.nbytes <= TASK_BYTES


def looking_up(log: Log, lookup: Lookup, side: Log, whole: Table | None) -> Log:
    """Add a lookup's slots: from the `whole` table in each task, or without it by a shuffle."""
    stages: list[Stage] = [lookup]
    if whole:
        place = f"{lookup.makes[0]}_place"
        stages = [RowStage(lookup.needs, [place], whole.bare().find)]
        for slot, own in lookup.columns.items():
            stages.append(RowStage([place], [slot], partial(taken, _compact(whole.column(own)))))
    types = side.types
    log = log.computing(stages, {slot: types[own] for slot, own in lookup.columns.items()})
    return replace(log, sides=log.sides | {lookup.subject: side})


def _compact(values: pa.Array) -> pa.Array:
    """Text is taken by its codes, which a scan can count as they are."""
    return values.dictionary_encode() if values.type in (pa.string(), pa.large_string()) else values


def _table_name(join: Join, log: Log) -> str:
    """Return `users` for data/users.parquet and for table:shop.users."""
    name = ""
    if is_table(join.source):
        name = re.split("[:.]", join.source)[-1]
    elif join.source != A_DATAFRAME and is_path(join.source):
        names = [
            part for part in redacted(join.source).split("/") if re.fullmatch(r"\w[^=*?\[{]*", part)
        ]
        name = names[-1].partition(".")[0] if names else ""
    name = re.sub(r"\W+", "_", name).strip("_") or "joined"
    is_taken = name in (*log.match_rates, *(shortfall.table for shortfall in log.shortfalls))
    return f"{name}{len(log.joined) + 1}" if is_taken else name


def _readings(
    log: Log, pair: tuple[Column, Column], is_categorical: bool, flag: str
) -> tuple[Reading, Reading]:
    """Return how each side reads a part of the key, so that both spell it alike."""
    kind, as_stored = _shared_kind(pair, flag), log.reads_as_stored
    kind = "text" if kind == "number" and is_categorical else kind
    is_key = kind == "text" and any(one.type != "text" for one in pair) and not as_stored
    ours, theirs = (
        replace(Reading.of(column, kind), is_key=is_key, is_hexadecimal=as_stored)
        for column in pair
    )
    return ours, theirs


def _shared_kind(pair: tuple[Column, Column], flag: str) -> Kind:
    types = {column.type for column in pair}
    if types & {"time", "boolean"} and types & {"integer", "float"}:
        words = {"time": "dates", "boolean": "true and false"}
        held = [f"{c.name!r} holds {words.get(c.type, 'numbers')}" for c in pair]
        raise InputError(
            f"{flag}: the log's {held[0]}, but the table's {held[1]}. Convert the log's with "
            "--derive, or the table's with sql:SELECT."
        )
    if "time" in types:
        return "time"
    if "boolean" in types:
        return "boolean"
    return "text" if "text" in types else "number"


def _with_their_columns(
    log: Log, side: Log, join: Join, table: str, keys: Sequence[Column], since: Column | None
) -> tuple[Log, Log, SideTable]:
    """Describe the side table's columns in the log, and give it their values as SQL sees them.

    Its keys are left out. The time of `asof` is no feature, but SQL can see it.
    """
    prefix, flag = f"_logsieve_joined_{len(log.joined)}", f"--join {table}"
    taken = {name.casefold() for name in (*log.names, *log.added)}
    wanted = expand(side, join.columns, flag) if join.columns else None
    names, seen, values = {}, dict[str, str](), []
    frame, view = visible(side)
    for at, (name, value) in enumerate(zip(frame.select(*view).columns, view, strict=True)):
        is_wanted = wanted is None or any(holds(name, one) for one in wanted)
        if is_wanted and name not in (key.name for key in keys):
            names[name] = f"{table}_{name}" if name.casefold() in taken else name
            replace(log, added=log.added | seen).check_free(names[name], flag)
            seen[names[name]] = f"_seen_{at}"
            values.append(value.alias(f"_seen_{at}"))

    def renamed(name: str) -> str:
        """A struct's field follows its struct."""
        top, dot, field = (name, "", "") if name in names else name.partition(".")
        return names.get(top, top) + dot + field

    def of_taken(notes: Mapping[str, str]) -> dict[str, str]:
        return {renamed(n): note for n, note in notes.items() if wanted is None or n in wanted}

    own = [c for c in side.columns if c not in (*keys, since) and c.name in (wanted or side.names)]
    if not own:
        raise InputError(f"{flag}: the table has no column besides its key.")
    columns = [replace(c, name=renamed(c.name), slot=prefix + c.slot) for c in own]
    caveats = {} if join.asof else {column.name: _CAVEAT.format(table) for column in columns}
    log = replace(
        log,
        columns=[*log.columns, *columns],
        added=log.added | {name: prefix + slot for name, slot in seen.items()},
        joined=log.joined | {str(join): [column.name for column in columns]},
        caveats=log.caveats | caveats,
        cautions=[*log.cautions, *side.cautions],
        unusable=log.unusable | of_taken(side.unusable),
        ambiguous=log.ambiguous | of_taken(side.ambiguous),
        marked=log.marked | of_taken(side.marked),
        notes=[*log.notes, *((renamed(n), note) for n, note in side.notes)],
        worded=log.worded | set(map(renamed, side.worded)),
    )
    stored = {renamed(column.name): column.slot for column in own}
    side = replace(side, frame=frame.select(*side.frame.columns, *values))
    return log, side, SideTable(flag, [], None, join.asof, stored, seen)
