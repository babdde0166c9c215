"""Runs a command whose settings are valid. Loading this module loads Spark."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pyarrow as pa
from rich.console import Console

from logsieve.cli.progress import reporting
from logsieve.options.log import LogSettings
from logsieve.report.text import plain
from logsieve.sources.opening import start_spark

# Each command's module and function.
_PIPELINES = {
    "screen": ("screen", "run_screen"),
    "evaluate": ("evaluate", "run_evaluation"),
    "diversity": ("diversity", "run_diversity"),
    "select": ("select", "run_selection"),
}
_WIDTH_IN_A_FILE = 150


def run_command(command: str, inputs: list[str], settings: LogSettings) -> dict[str, pa.Table]:
    module, function = _PIPELINES[command]
    with reporting() as progress, ThreadPoolExecutor(1) as pool:
        # pandas and scipy take seconds to load, which pass while the JVM starts.
        loading = pool.submit(import_module, f"logsieve.jobs.{module}.main")
        progress("start", None, "")
        began = time.perf_counter()
        start_spark(inputs, settings)
        pipeline = getattr(loading.result(), function)
        tables = pipeline(inputs, settings, progress, time.perf_counter() - began).tables
    show_result(tables, settings.out)
    return tables


def show_result(tables: Mapping[str, pa.Table], out: str | None) -> None:
    from logsieve.jobs import terminal

    console = output_console()
    terminal.show(tables, console)
    if out:
        console.print(plain(f"Wrote {', '.join(tables)} to {out}"))


def output_console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_WIDTH_IN_A_FILE)
