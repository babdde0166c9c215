"""`transform snapshot`, from top to bottom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, DoubleType, LongType, TimestampType

from logsieve.columns.reading import Reading
from logsieve.computed.preparing import open_log
from logsieve.engine.flow import frame_of, in_frame
from logsieve.engine.scan import known_causes
from logsieve.errors import InputError, counted, listing
from logsieve.features.history.definition import Definition
from logsieve.features.history.online import written
from logsieve.features.lookups import KEY, SINCE
from logsieve.features.recipe import SideTable
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.run import FROM_PYTHON, Launch, Run
from logsieve.jobs.transform import storage
from logsieve.jobs.transform.apply import with_text_typed
from logsieve.jobs.transform.document import parts_in
from logsieve.jobs.transform.emitted import ToCheckpoint, frame_in
from logsieve.jobs.transform.main import Fitted, known_name
from logsieve.jobs.transform.options import SnapshotSettings, log_settings
from logsieve.jobs.transform.recipe import late_columns, with_recipe
from logsieve.jobs.transform.snapshot import document
from logsieve.jobs.transform.snapshot.planning import patience, plan, served_recipe
from logsieve.jobs.transform.snapshot.task import AS_OF, EVENTS, WAITING
from logsieve.sources.log import Log
from logsieve.store.directories import FileDirectory
from logsieve.store.folders import unglobbed

# A server holds a side table's keys in a dict, which takes about so many bytes for each.
_KEY_BYTES = 150


@dataclass(frozen=True)
class Saved:
    """What `logsieve.transform.snapshot` wrote."""

    # The number of keys in each table of current values, by its folder.
    keys: dict[str, int] = field(default_factory=dict)
    # The time of those values, if there are any.
    as_of: str | None = None
    # About how many bytes of memory a server needs for it.
    bytes: int = 0

    def __repr__(self) -> str:
        lines = [f"A server needs about {max(self.bytes / 1e6, 0.1):,.1f} MB for this snapshot."]
        lines += ["", f"The values at {self.as_of}, for a feature store:"] if self.keys else []
        return "\n".join(
            [*lines, *(f"  {name}  {counted(n, 'key')}" for name, n in self.keys.items())]
        )


def run_snapshot(
    data: Any,
    settings: SnapshotSettings,
    launch: Launch = FROM_PYTHON,
    fitted: Fitted | None = None,
) -> Saved:
    run = Run("transform snapshot", data, log_settings(settings), None, launch)
    with run.step("open", "Opening the input"):
        loaded = fitted._fitted if fitted else storage.load(run.spark, settings.fitted or "")
    pipeline = loaded.pipeline
    if not (pipeline.enriching or pipeline.joined or pipeline.derive):
        raise InputError("The fit has no --history, --join or --derive, so it needs no snapshot.")
    out = FileDirectory(run.spark, settings.out or "", "a snapshot", settings.overwrite)
    with out.publishing():
        with run.step("open", "Opening the input"):
            run.log = log = _opened(run, data, settings, pipeline)
        recipe, size = served_recipe(log, pipeline), 0
        for at, part in enumerate(recipe):
            if isinstance(part, SideTable):
                with run.step("write", "Saving a side table"), known_causes(part.subject):
                    recipe[at], rows = _side_table(log, part, pipeline)
                    size += _saved_bytes(rows, out.location(f"{document.TABLES}/{at}"))
        definitions = [part for part in recipe if isinstance(part, Definition)]
        saved, streams = _save_histories(run, definitions, out) if definitions else (Saved(), [])
        saved = replace(saved, bytes=saved.bytes + size)

        out.folder.delete(out.staged(storage.SCRATCH))
        tables = (
            f"{document.TABLES}/{name}" for name in out.folder.names(out.staged(document.TABLES))
        )
        folders = [*tables, *([EVENTS, WAITING] if definitions else [])]
        roles = [own.name for one in definitions if one.label for own in one.label.readings]
        about = document.About(
            fit=document.digest_of(pipeline),
            recipe=recipe,
            late=sorted({*pipeline.late, *late_columns(log, roles)}),
            streams=streams,
            patience=patience(log),
            bytes=saved.bytes,
            files={name: parts_in(out.folder, out.staged(name)) for name in folders},
        )
        out.folder.write(out.staged(document.JSON), about.as_json().encode())
    return saved


def _opened(run: Run, data: Any, settings: SnapshotSettings, pipeline: Pipeline) -> Log:
    """Here --where says which rows have happened, so it comes before the histories."""
    log = open_log(run.spark, data, log_settings(settings, known_name(pipeline)))
    if taken := [name for name in pipeline.added if log.matching(name) and name not in log.added]:
        raise InputError(
            f"The input has {listing(taken)} already, which the fit would add. Make the snapshot "
            "from the log as it was."
        )
    return with_recipe(in_frame(log) if log.kept else log, pipeline)


def _save_histories(
    run: Run, definitions: Sequence[Definition], out: FileDirectory
) -> tuple[Saved, list[tuple[int, int]]]:
    """Scan the log, and write the events and the current values. Also return `About.streams`."""
    log, job, numbers = plan(run.log, definitions)
    scanned = run.scan(job, "scan", ToCheckpoint(storage.checkpoint_in(out)), log=log)
    scanned.results[0].tally.refuse_if_unusable()
    schemas: dict[str, dict[str, DataType]] = {
        EVENTS: dict.fromkeys(["stream", "key", "known"], LongType()),
        WAITING: dict.fromkeys(["hash", "time", "bits"], LongType()),
    }
    schemas[EVENTS]["values"] = ArrayType(DoubleType())
    for table in job.tables:
        keys = {name: log.types[slot] for name, slot in table.key_columns.items()}
        values = dict.fromkeys(table.columns, DoubleType())
        schemas[table.folder] = {**keys, AS_OF: TimestampType(), **values}
    with run.step("write", "Writing the snapshot"):
        for folder, types in schemas.items():
            frame_in(scanned.emitted, folder, types).write.parquet(out.location(folder))

    rows = sum((Counter(shard.rows) for shard in scanned.results), Counter[str]())
    size = sum(shard.bytes for shard in scanned.results) + 2 * _KEY_BYTES * rows[WAITING]
    saved = Saved(
        {table.folder: rows[table.folder] for table in job.tables}, written(job.as_of), size
    )
    return saved, [(number, job.starts[number]) for number in numbers]


def _side_table(log: Log, part: SideTable, pipeline: Pipeline) -> tuple[SideTable, DataFrame]:
    """A text file's columns are shown in the types in which `apply` writes them."""
    side, names = log.sides[part.subject], {slot: name for name, slot in part.stored.items()}
    own = [replace(c, name=names[c.slot]) for c in side.columns if c.slot in names]
    side = replace(side, columns=own, worded=log.worded, ambiguous=log.ambiguous)
    side, typed, _ = with_text_typed(side, pipeline, part.seen, {})
    part = replace(
        part, seen=part.seen | typed, spelled=[Reading.of(c, "text") for c in own if c.from_text]
    )
    slots = [KEY, *([SINCE] if part.asof else []), *part.stored.values(), *part.seen.values()]
    return part, frame_of(side, list(dict.fromkeys(slots)))


def _saved_bytes(rows: DataFrame, location: str) -> int:
    """Write a side table, and estimate the memory that it takes in a server."""
    rows.write.parquet(location)
    texts = [
        f"nvl(octet_length({name}), 0)" for name, own in rows.dtypes if own in ("string", "binary")
    ]
    of_row = " + ".join([f"{_KEY_BYTES + 8 * len(rows.columns)}L", *texts])
    [(size,)] = (
        rows.sparkSession.read.parquet(unglobbed(location)).selectExpr(f"sum({of_row})").collect()
    )
    return int(size or 0)
