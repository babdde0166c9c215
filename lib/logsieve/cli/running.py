"""Runs a command whose settings are valid. Importing this module loads Spark."""

import time
from concurrent.futures import ThreadPoolExecutor
from pkgutil import resolve_name
from typing import Any

from rich.console import Console

from logsieve.cli.progress import showing_progress, spark_silenced
from logsieve.jobs.commands import Command
from logsieve.sources.opening import start_spark

_WIDTH_IN_A_FILE = 150


def run_command(command: Command, inputs: list[str], settings: Any) -> Any:
    """Start Spark, run the job while showing its progress, and print its result."""
    with spark_silenced() as stderr:
        with showing_progress(Console(file=stderr)) as progress, ThreadPoolExecutor(1) as pool:
            # pandas and scipy take seconds to import, so a thread does that while the JVM starts.
            loading = pool.submit(resolve_name, command.run)
            progress(None, "Starting Spark")
            began = time.perf_counter()
            start_spark(inputs, settings)
            run = loading.result()
            from logsieve.jobs.run import Launch

            output = run(inputs, settings, Launch(progress, time.perf_counter() - began))
        resolve_name(command.show)(output, settings, output_console())
    return output


def output_console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_WIDTH_IN_A_FILE)
