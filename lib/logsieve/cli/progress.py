"""What a run prints to standard error: its own progress, in place of Spark's log."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from pyspark.sql import SparkSession
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from logsieve import session
from logsieve.errors import InputError, printable
from logsieve.redaction import redacted

if TYPE_CHECKING:
    from logsieve.jobs import run

_TAIL_CHARACTERS = 4_000


@contextmanager
def spark_silenced() -> Iterator[TextIO]:
    """Send standard error to a temporary file, and yield a stream to the real one.

    The JVM and its workers inherit the redirection. A logging setting would not be enough, since
    Spark's launcher prints before it reads any. If the run crashes, the file's end is shown.
    """
    if session.is_submitted():
        # The log is how a cluster's job is watched and debugged.
        yield sys.stderr
        return
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w", errors="replace") as real, tempfile.TemporaryFile() as chatter:
        os.dup2(chatter.fileno(), 2)
        try:
            yield real
        except InputError:
            raise
        except Exception:
            size = chatter.seek(0, os.SEEK_END)
            # More is read than shown, so that the cut falls in no address before it is redacted.
            chatter.seek(max(size - 4 * _TAIL_CHARACTERS, 0))
            real.write(redacted(chatter.read().decode(errors="replace"))[-_TAIL_CHARACTERS:])
            raise
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), 2)


@contextmanager
def showing_progress(console: Console) -> Iterator[run.Progress]:
    """Show a live bar of Spark's tasks on a terminal, and a line for each step elsewhere."""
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

    def on_step(current: SparkSession | None, doing: str) -> None:
        nonlocal step, spark
        doing = printable(redacted(doing))
        if not console.is_terminal and doing != step:
            console.print(f"{doing}...", highlight=False, markup=False)
        step, spark = doing, current
        bar.update(task, description=doing)

    def follow_tasks() -> None:
        while not done.wait(0.5):
            # The bar must not fail a run, whatever state the session is in.
            with suppress(Exception):
                finished, total = _count_tasks(spark)
                if total:
                    text = f"{step}: task {finished:,} of {total:,}"
                    # A bar that reaches its total stops its clock, though more stages may follow.
                    bar.update(task, description=text, completed=finished, total=total + 0.01)

    if not console.is_terminal:
        yield on_step
        return
    threading.Thread(target=follow_tasks, daemon=True).start()
    try:
        with bar:
            yield on_step
    finally:
        done.set()


def _count_tasks(spark: SparkSession | None) -> tuple[int, int]:
    """Return how many tasks of the running stages have finished, and how many there are."""
    if spark is None or session.is_connect(spark):
        return 0, 0
    tracker = spark.sparkContext.statusTracker()
    stages = [info for info in map(tracker.getStageInfo, tracker.getActiveStageIds()) if info]
    return sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
