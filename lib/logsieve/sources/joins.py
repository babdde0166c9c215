"""--join: a left join with a side table that never changes the number of rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, Column, Kind
from logsieve.errors import InputError, counted, percent, shortened
from logsieve.locations import is_path, is_table
from logsieve.options.enriching import A_DATAFRAME, Join
from logsieve.options.log import LogSettings
from logsieve.redaction import redacted
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Gap, Log
from logsieve.sources.opening import open_input
from logsieve.sources.roles import expand, lookup_key, refuse_ambiguous
from logsieve.sources.sql.clocks import Clock, comparable, read_clock, refuse_unlike
from logsieve.sources.sql.column import SqlColumn
from logsieve.sources.sql.query import Query
from logsieve.sources.sql.visible import visible

_TOLERATED_MISSES = 0.2
# The reading options that hold for a side table too. Its format and separator are detected.
_SHARED = ("encoding", "decimal", "date_order", "not_missing")
_OURS, _THEIRS = "_logsieve_ours", "_logsieve_theirs"
_CAVEAT = (
    "It was joined without `asof`. If {} holds today's values, they may have been learnt from "
    "these very rows, which is a leak."
)


def with_join(log: Log, join: Join, settings: LogSettings) -> Log:
    table = _table_name(join, log)
    flag = f"--join {table}"
    # A text file's header is found by a name that it must hold.
    reading = LogSettings(label=[join.key[0][1]], **settings.model_dump(include={*_SHARED}))
    side = open_input(log.frame.sparkSession, join.input, reading)
    pairs = [(lookup_key(log, a, flag, settings), side.single(b, flag)) for a, b in join.key]
    if join.asof:
        pairs.append((log.single(settings.time or "", "--time"), side.single(join.asof, flag)))
    ours, theirs = zip(*pairs, strict=True)
    refuse_ambiguous(log, ours)
    refuse_ambiguous(side, theirs)

    clocks = []
    if join.asof:
        with reading_mistakes(log.description):
            clocks.append(read_clock(log.frame, ours[-1], flag, is_whole=False))
        with reading_mistakes(join.source):
            clocks.append(read_clock(side.frame, theirs[-1], flag, is_whole=True))
        refuse_unlike(clocks[0], clocks[1], flag)
    # Not every job has --categorical, and it may name columns that are still to be made.
    categorical = expand(log, getattr(settings, "categorical", []), None)
    rows, facts = _with_keys(log, side.frame, pairs[: len(join.key)], clocks, categorical, flag)
    keys = range(len(join.key))
    example = _checked_example(facts, len(pairs), join, flag)
    facts = facts.dropna(subset=[f"{_THEIRS}_{at}" for at in range(len(pairs))])
    log, facts = _with_their_columns(log, replace(side, frame=facts), join, table, theirs)

    alike = [f"{_OURS}_{at} = {_THEIRS}_{at}" for at in keys]
    if join.asof:
        frame = _newest_before(rows, facts, alike)
    else:
        frame = rows.join(facts, F.expr(" and ".join(alike)), "left")
    gap = Gap(
        f"_logsieve_unmatched_{len(log.joined)}",
        lambda share, missed: (
            f"{flag} matches only {percent(1 - share)} of the rows. The key {missed!r} finds no "
            f"{'earlier ' if join.asof else ''}row there; the table's keys look like {example!r}."
        ),
        _TOLERATED_MISSES,
        table,
    )
    key = ", ".join(f"coalesce(string({_OURS}_{at}), '(missing)')" for at in keys)
    unmatched = f"if({_THEIRS}_0 is null, concat_ws(', ', {key}), null) as {gap.slot}"
    kept = [slot for slot in frame.columns if not slot.startswith((_OURS, _THEIRS))]
    return replace(
        log,
        frame=frame.selectExpr(*kept, unmatched),
        gaps=[*log.gaps, gap],
        unjoined=log.frame if log.unjoined is None else log.unjoined,
    )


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
    is_taken = name in (*log.match_rates, *(gap.table for gap in log.gaps))
    return f"{name}{len(log.joined) + 1}" if is_taken else name


def _with_keys(
    log: Log,
    facts: DataFrame,
    pairs: Sequence[tuple[Column, Column]],
    clocks: Sequence[Clock],
    categorical: Sequence[str],
    flag: str,
) -> tuple[DataFrame, DataFrame]:
    """Give both sides their keys, spelled alike. With `asof`, the time is the last key."""
    keyed = []
    for side, (frame, prefix) in enumerate(((log.frame, _OURS), (facts, _THEIRS))):
        query, types, keys = Query(frame), dict(frame.dtypes), {}
        for at, pair in enumerate(pairs):
            kind, own = _shared_kind(pair, flag), pair[side]
            if kind == "number" and pair[0].name in categorical:
                kind = "text"
            column = SqlColumn(query, own, types[own.slot], kind, as_stored=log.reads_as_stored)
            if all(one.type == "integer" and not one.from_text for one in pair):
                key = column.as_key()
            elif kind == "text" and any(one.type != "text" for one in pair):
                key = column.as_plain_level()
            else:
                key = column.as_level()
            keys[f"{prefix}_{at}"] = key
        if clocks:
            time = comparable(query, clocks[side], clocks[1 - side], is_version=prefix == _THEIRS)
            keys[f"{prefix}_{len(pairs)}"] = time
        keyed.append(query.with_columns(keys))
    return keyed[0], keyed[1]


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


def _checked_example(facts: DataFrame, count: int, join: Join, flag: str) -> str:
    """Refuse a side table that is damaged, has no keys, or repeats one. Return one of its keys."""
    keys = [f"{_THEIRS}_{at}" for at in range(count)]
    flaw = FLAW_SLOT if FLAW_SLOT in facts.columns else "null"
    shown = f"concat_ws(', ', {', '.join(f'string({key})' for key in keys[: len(join.key)])})"
    is_whole = " and ".join(f"{key} is not null" for key in keys)
    by_key = facts.groupBy(*keys).agg(F.expr("count(*) as n"), F.expr(f"min({flaw}) as flaw"))
    summary = by_key.selectExpr(
        "min(flaw)",
        f"min(if({is_whole}, {shown}, null))",
        f"count_if({is_whole} and n > 1)",
        f"min(if({is_whole} and n > 1, struct({shown} as key, n), null))",
    )
    with reading_mistakes(join.source):
        flawed, example, repeats, repeated = summary.collect()[0]
    if flawed:
        raise InputError(f"{flag}: {flawed.fault}: {flawed.example}")
    if example is None:
        timed = f", and a time in {join.asof!r}" if join.asof else ""
        raise InputError(f"{flag}: no row of the table has a key{timed}.")
    if repeats:
        when = f" at the same {join.asof!r}" if join.asof else ""
        versions = "" if join.asof else ", or if they are versions, add `asof THEIR_TIME`"
        raise InputError(
            f"{flag}: the key {shortened(repeated.key)!r} has {counted(repeated.n, 'row')}{when}, "
            f"so the join would repeat the log's rows ({counted(repeats, 'such key')}). Keep one "
            f"row for each key{versions}."
        )
    return shortened(example)


def _with_their_columns(
    log: Log, side: Log, join: Join, table: str, keys: Sequence[Column]
) -> tuple[Log, DataFrame]:
    """Describe the side table's columns in the log, and return its frame under the new slots.

    Its keys are left out. The time of `asof` is no feature, but SQL can see it.
    """
    prefix = f"_logsieve_joined_{len(log.joined)}"
    taken = {name.casefold() for name in (*log.names, *log.added)}
    names, added, values = {}, dict[str, str](), []
    frame, view = visible(replace(side, reads_as_stored=log.reads_as_stored))
    for at, (name, value) in enumerate(zip(frame.select(*view).columns, view, strict=True)):
        if name not in (key.name for key in keys[: len(join.key)]):
            names[name] = f"{table}_{name}" if name.casefold() in taken else name
            replace(log, added=log.added | added).check_free(names[name], f"--join {table}")
            added[names[name]] = f"{prefix}_seen_{at}"
            values.append(value.alias(f"{prefix}_seen_{at}"))

    def renamed(name: str) -> str:
        """A struct's field follows its struct."""
        top, dot, field = (name, "", "") if name in names else name.partition(".")
        return names.get(top, top) + dot + field

    own = [column for column in side.columns if column not in keys]
    if not own:
        raise InputError(f"--join {table}: the table has no column besides its key.")
    columns = [replace(c, name=renamed(c.name), slot=prefix + c.slot) for c in own]
    values += [F.col(column.slot).alias(prefix + column.slot) for column in own]
    caveats = {} if join.asof else {column.name: _CAVEAT.format(table) for column in columns}
    log = replace(
        log,
        columns=[*log.columns, *columns],
        added=log.added | added,
        joined=log.joined | {str(join): [column.name for column in columns]},
        caveats=log.caveats | caveats,
        cautions=[*log.cautions, *side.cautions],
        unusable=log.unusable | {renamed(n): why for n, why in side.unusable.items()},
        ambiguous=log.ambiguous | {renamed(n): why for n, why in side.ambiguous.items()},
        marked=log.marked | {renamed(n): marker for n, marker in side.marked.items()},
        notes=[*log.notes, *((renamed(n), note) for n, note in side.notes)],
        worded=log.worded | set(map(renamed, side.worded)),
    )
    their_keys = [slot for slot in side.frame.columns if slot.startswith(_THEIRS)]
    return log, frame.select(*their_keys, *values)


def _newest_before(rows: DataFrame, facts: DataFrame, alike: Sequence[str]) -> DataFrame:
    """Join each row with the newest version of its key from strictly before its time.

    Trying every version would take rows × versions. So a key's time is cut into as many tiles as it
    has versions, and a row tries only those that hold in its own tile.
    """
    keys = [f"{_THEIRS}_{at}" for at in range(len(alike))]
    now, since, until = f"{_OURS}_{len(keys)}", f"{_THEIRS}_{len(keys)}", f"{_THEIRS}_until"
    of_key = f"partition by {', '.join(keys)}"
    facts = facts.selectExpr("*", f"lead({since}) over ({of_key} order by {since}) as {until}")
    # The tiles start at the second version, because the first is often dated 1970.
    grid = f"struct(double(min({until})) as start, double(max({since})) as stop, count(*) as n)"
    grids = facts.groupBy(*keys).agg(F.expr(f"{grid} as {_THEIRS}_grid"))

    def tile(time: str, grid: str) -> str:
        share = f"try_divide(double({time}) - {grid}.start, {grid}.stop - {grid}.start)"
        return f"int(least(greatest(nanvl({share}, 0D), 0D), 1D) * {grid}.n)"

    first, last = (tile(end, f"{_THEIRS}_grid") for end in (since, f"nvl({until}, double('inf'))"))
    facts = facts.join(grids, keys).selectExpr(
        "*", f"explode(sequence({first}, {last})) as {_THEIRS}_tile"
    )
    grids = grids.toDF(*(f"{_OURS}_of_{at}" for at in range(len(keys))), f"{_OURS}_grid")
    has_grid = " and ".join(f"{_OURS}_{at} = {_OURS}_of_{at}" for at in range(len(keys)))
    holds = [f"{tile(now, f'{_OURS}_grid')} = {_THEIRS}_tile", f"{since} < {now}"]
    holds.append(f"({until} is null or {now} <= {until})")
    rows = rows.join(grids, F.expr(has_grid), "left")
    return rows.join(facts, F.expr(" and ".join([*alike, *holds])), "left")
