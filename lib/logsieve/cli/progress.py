"""Shows what a run is doing, on standard error."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pyspark.sql import SparkSession
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from logsieve import session
from logsieve.errors import printable

if TYPE_CHECKING:
    from logsieve.jobs import run

_STEPS = {
    "start": "Starting Spark",
    "open": "Opening the input",
    "scan": "Scanning",
    "refine": "Scanning again, for columns with crowded values",
    "exact_auc": "Scanning again, to sort the scores",
    "label_rate": "Scanning the label, for its overall rate",
    "recalibrate": "Scanning the baseline, to recalibrate it",
    "pairs": "Comparing pairs",
    "measure": "Measuring",
    "write": "Writing the tables",
}


@contextmanager
def showing_progress(console: Console) -> Iterator[run.Progress]:
    """A live bar of Spark's tasks on a terminal, and a line for each step anywhere else."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stderr=False)
    task, done = bar.add_task("", total=None), threading.Event()
    step: str = ""
    spark: SparkSession | None = None

    def on_step(name: str, current: SparkSession | None, doing: str) -> None:
        nonlocal step, spark
        doing = printable(doing or _STEPS[name])
        if not console.is_terminal and doing != step:
            console.print(f"{doing}...", highlight=False, markup=False)
        step, spark = doing, current
        bar.update(task, description=doing)

    def follow_tasks() -> None:
        while not done.wait(0.5):
            # The bar must not fail a run, whatever state the session is in.
            with suppress(Exception):
                if spark and (tasks := _tasks(spark)):
                    text = f"{step}: task {tasks[0]:,} of {tasks[1]:,}"
                    bar.update(task, description=text, completed=tasks[0], total=tasks[1] + 0.01)

    if not console.is_terminal:
        yield on_step
        return
    threading.Thread(target=follow_tasks, daemon=True).start()
    try:
        with bar:
            yield on_step
    finally:
        done.set()


def _tasks(spark: SparkSession) -> tuple[int, int] | None:
    """How many tasks of the running stages are done, and how many there are."""
    if session.is_connect(spark):
        return None
    tracker = spark.sparkContext.statusTracker()
    stages = [info for info in map(tracker.getStageInfo, tracker.getActiveStageIds()) if info]
    done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
    return (done, total) if total else None
