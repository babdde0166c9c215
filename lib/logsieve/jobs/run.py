"""What every job does around its own work: open the log, scan it, and record the run."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from logsieve import session
from logsieve.computed.preparing import Step, open_log
from logsieve.engine.job import Job, R, S
from logsieve.engine.scan import Scanned, scan
from logsieve.engine.shards import estimated_bytes, task_bytes
from logsieve.engine.sinks import TO_DRIVER, Sink
from logsieve.errors import listing
from logsieve.jobs.result import Result, table_publisher
from logsieve.jobs.tables import Rows, Table
from logsieve.jobs.tracking import check_tracking, track_tables
from logsieve.measures.copies import Copies, copies_in
from logsieve.measures.evidence import effective_rows, label_mean_error
from logsieve.measures.target import Target
from logsieve.options.log import LogSettings
from logsieve.report.command import command_line
from logsieve.sources.log import Log
from logsieve.sources.opening import start_spark
from logsieve.sources.splits import Splits
from logsieve.state.copies import Fingerprints
from logsieve.state.tally import Tally
from logsieve.store.loading import FORMAT_VERSION
from logsieve.version import __version__

# Called as each step starts, with the session and what the step does.
Progress = Callable[[SparkSession | None, str], None]

_LEAST_QUOTA = 250


@dataclass(frozen=True)
class Launch:
    """What the command line adds to a run."""

    progress: Progress | None = None
    # The seconds that it spent starting Spark.
    startup: float = 0


FROM_PYTHON = Launch()


@dataclass(frozen=True)
class Outcome:
    """What a job found for one label."""

    label: str
    tally: Tally
    target: Target
    tables: Mapping[str, Rows]
    warnings: Sequence[str] = ()
    # More columns of `runs`.
    record: Mapping[str, Any] = field(default_factory=dict)


class Run:
    """One run of a job. It holds the session and the log, and times each step."""

    log: Log

    def __init__(
        self,
        command: str,
        data: Any,
        settings: LogSettings,
        tables: Sequence[Table] | None,
        launch: Launch = FROM_PYTHON,
        before_where: Step | None = None,
    ) -> None:
        """Start Spark, check OUT and open the log. Without `tables`, the job does the last two."""
        startup, self._tables = launch.startup, tables or ()
        self.command, self._settings, self._progress = command, settings, launch.progress
        self._data = data
        self._started = datetime.now(timezone.utc) - timedelta(seconds=startup)
        self.id = f"{self._started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self._timings: dict[str, float] = {"start": startup} if startup else {}
        self.scans: list[dict[str, str]] = []
        # More columns of `runs`, for every label.
        self.record: dict[str, Any] = {}
        self.warnings: list[str] = []
        if settings.mlflow:
            check_tracking(settings.mlflow)
        with nullcontext() if session.active() else self.step("start", "Starting Spark"):
            self.spark = start_spark(data, settings)
        if tables is not None:
            with self.step("open", "Opening the input"):
                if settings.out is not None:
                    names = [table.name for table in tables]
                    table_publisher(self.spark, settings.out, names, settings.overwrite).prepare()
                self.log = open_log(self.spark, data, settings, before_where)

    @contextmanager
    def step(self, name: str, doing: str) -> Iterator[None]:
        """Time a step under its `name`, and tell the user what it is `doing`."""
        if self._progress:
            self._progress(session.active(), doing)
        start = time.perf_counter()
        yield
        self._timings[name] = self._timings.get(name, 0) + time.perf_counter() - start

    @cached_property
    def input_bytes(self) -> float | None:
        """The input's size on disk. Spark's estimate for an Iceberg table is of decoded rows."""
        if self.log.version and isinstance(files := self.log.splits([]), Splits):
            return sum(split.length for own in files.scans for split in own.splits)
        return estimated_bytes(self.log.frame)

    def sample_quota(self, rows: int, columns: int) -> int:
        """Return how many rows of a sample one task may hand on.

        On a large input, each task draws only its share, with some to spare. Spark overestimates
        the size of a join by far, so the share has a floor.
        """
        if not self.input_bytes or session.is_local(self.spark):
            return rows
        share = 2 * task_bytes(columns) / self.input_bytes
        return min(rows, max(int(rows * share), _LEAST_QUOTA))

    def scan(
        self,
        job: Job[S, R],
        purpose: str = "scan",
        sink: Sink = TO_DRIVER,
        *,
        log: Log | None = None,
        growth: float = 1,
        shards: int | None = None,
        doing: str = "",
    ) -> Scanned[R]:
        """Scan the run's log, or another, and record the scan.

        `growth` is how many times the input's size the job's states may reach.
        """
        reader, shards = self._settings.reader, shards or self._settings.shards
        with self.step(purpose, doing or ("Scanning" if purpose == "scan" else "Scanning again")):
            size = self.input_bytes and self.input_bytes * growth
            scanned = scan(log or self.log, job, sink, reader=reader, shards=shards, size=size)
        reading = {"reader": scanned.reader.name, "reader_why": scanned.reader.why}
        self.scans.append({"purpose": purpose, **reading})
        if purpose == "scan":
            self.record |= reading | {"shards": scanned.shards, "kernel": scanned.kernel}
        return scanned

    def note_copies(self, drawn: Fingerprints | None, rows: int) -> Copies | None:
        """Record and warn of the copies among so many rows, if the scan looked for them."""
        if not drawn:
            return None
        copies = copies_in(drawn, rows)
        if "copies" not in self.record:  # A later scan may read only a part of the log.
            self.record["copies"] = copies.share if copies else 0.0
            self.warnings += [copies.warning] if copies else []
        return copies

    def tables(self, outcomes: Sequence[Outcome], declared: Sequence[Table]) -> dict[str, pa.Table]:
        """Build the outcomes' tables, and `runs`."""
        by_name = {table.name: table for table in declared}
        contents = [(o.label, {**o.tables, "runs": [self._record(o)]}) for o in outcomes]
        return {
            name: pa.concat_tables(
                by_name[name].build(rows.get(name, []), self.id, label) for label, rows in contents
            )
            for name in contents[0][1]
        }

    def finish(self, outcomes: Sequence[Outcome]) -> Result:
        """Make the tables, and write them if there is an OUT."""
        result = Result(self.tables(outcomes, self._tables), self.spark)
        if self._settings.out is not None:
            with self.step("write", "Writing the tables"):
                result.write(self._settings.out, self._settings.overwrite, self._settings.report)
        self.track(result)
        return result

    def track(self, result: Result) -> None:
        if self._settings.mlflow:
            with self.step("track", "Logging to MLflow"):
                track_tables(self._settings.mlflow, result.tables)

    def _record(self, outcome: Outcome) -> dict[str, Any]:
        tally, target = outcome.tally, outcome.target
        has_classes = target.task != "continuous"
        warnings = [*self.warnings, *outcome.warnings, *self.log.warnings(outcome.label)]
        if target.task == "binary" and not target.events.all():
            warnings.insert(0, "The label has only one class, so some measures are undefined.")
        if tally.unseen:
            warnings.append(
                f"The fields {listing(tally.unseen)} first appear far down the file, and were not "
                "read. Name each with --json-field."
            )
        given = self._settings.model_dump(exclude_defaults=True, exclude_unset=True)
        purposes = [*self.log.scans, *(one["purpose"] for one in self.scans)]
        return {
            "time": next(iter(self.log.time_names), None),
            "time_why": self.log.time_why or None,
            "periods": self.log.periods.noun if self.log.periods else None,
            **self.record,
            **outcome.record,
            "tables": [*outcome.tables, "runs"],
            "format_version": FORMAT_VERSION,
            "command": self.command,
            "command_line": command_line(self.command, self._data, given),
            "input": self.log.description,
            "input_version": self.log.version,
            "settings": json.dumps(self._settings.model_dump(), ensure_ascii=False),
            "task": target.task,
            "classes": target.classes if has_classes else None,
            "positive": target.classes[1] if target.task == "binary" else None,
            "label_mean": None if target.task == "multiclass" else target.mean,
            "total_weight": target.weight,
            "effective_rows": effective_rows(target),
            "label_mean_error": label_mean_error(target),
            "rows_read": tally.rows_read,
            "rows_used": tally.rows_used,
            "rows_excluded": tally.rows_read - tally.rows_used,
            "excluded": dict(sorted(tally.excluded.items())),
            "scans": len(purposes),
            "scan_purposes": purposes,
            "match_rates": self.log.match_rates,
            "warnings": warnings,
            "started_at": self._started,
            "seconds": sum(self._timings.values()),
            "timings": self._timings,
            "logsieve_version": __version__,
            "spark_version": self.spark.version if self.spark else None,
        }
