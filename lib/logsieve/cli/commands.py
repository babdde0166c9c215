"""Runs a command whose settings are valid. Loading this module loads Spark."""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from rich.console import Console

from logsieve.cli.progress import showing_progress
from logsieve.cli.quiet import spark_silenced
from logsieve.config.log import LogSettings
from logsieve.config.nightly import NightlySettings
from logsieve.config.screen import ScreenSettings
from logsieve.pipelines.demo import PLANTED, write_demo_log
from logsieve.pipelines.ensembles import run_diversity
from logsieve.pipelines.evaluation import run_evaluation
from logsieve.pipelines.nightly import run_nights
from logsieve.pipelines.result import Result
from logsieve.pipelines.screening import run_screen
from logsieve.pipelines.selecting import run_selection
from logsieve.report import terminal
from logsieve.report.text import plain

_PIPELINES: dict[str, Any] = {
    "screen": run_screen,
    "evaluate": run_evaluation,
    "diversity": run_diversity,
    "select": run_selection,
}
_WIDTH_IN_A_FILE = 150


def run_command(command: str, inputs: list[str], settings: LogSettings) -> Result:
    with spark_silenced() as stderr, showing_progress(Console(file=stderr)) as progress:
        result: Result = _PIPELINES[command](inputs, settings, progress)
    console = output_console()
    terminal.show(result.tables, console)
    if settings.out:
        console.print(plain(f"Wrote {', '.join(result.tables)} to {settings.out}"))
    return result


def run_nightly(inputs: list[str], settings: NightlySettings) -> int:
    """Of a backfill, show the last date in full, and the alerts of all."""
    console, nights, result = output_console(), [], None
    with spark_silenced() as stderr, showing_progress(Console(file=stderr)) as progress:
        for result in run_nights(inputs, settings, progress):
            [run] = result.tables["runs"].to_pylist()
            alerts = Counter(result.tables["alerts"]["alert"].to_pylist())
            nights.append((run["dates"][-1], alerts, run["failed_on"]))
    assert result
    for date, alerts, _ in nights[:-1]:
        raised = ", ".join(f"{name} ({count:,})" for name, count in alerts.items())
        console.print(plain(f"{date}: {f'alerts on {raised}' if raised else 'no alerts'}"))
    terminal.show(result.tables, console)
    console.print(plain(f"Wrote {', '.join(result.tables)} to {settings.out}"))
    if failed := sorted({name for *_, names in nights for name in names}):
        print(f"error: --fail-on names the alerts raised on {', '.join(failed)}.", file=sys.stderr)
    return 3 if failed else 0


def run_demo(out: str | None, overwrite: bool) -> int:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "clicks.parquet")
        write_demo_log(log)
        settings = ScreenSettings(label=["click"], out=out, overwrite=overwrite)
        features = run_command("screen", [log.as_uri()], settings).tables["features"].to_pylist()
    console = output_console()
    console.print("\nThe log was made up, so the truth is known:", style="bold")
    wrong = 0
    for row in features:
        planted, verdict = PLANTED[row["feature"]]
        wrong += row["verdict"] != verdict
        mark = "right" if row["verdict"] == verdict else "WRONG"
        console.print(plain(f"  {row['feature']:<14} {row['verdict']:<9} {mark}  {planted}"))
    return int(wrong > 0)


def output_console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=_WIDTH_IN_A_FILE)
