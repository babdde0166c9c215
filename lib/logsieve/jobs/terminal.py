"""A run's tables as a page of text. Its middle comes from the function `view` of the job."""

import io
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from rich.console import Console
from rich.text import Text

from logsieve.errors import counted, percent
from logsieve.redaction import redacted
from logsieve.report.text import Tables, by_label, exclusions, label_summary, plain, time_note

_MOST_WARNINGS = 5
# What surrounds a table: the heading, its own header, the closing lines and the next prompt.
_FRAME_LINES = 12
_LINES_IN_A_FILE = 50


def show_result(result: Any, settings: Any, console: Console) -> None:
    """Print a `Result`, and say where it was written."""
    show(result.tables, console)
    if settings.out:
        console.print(plain(f"Wrote {', '.join(result.tables)} to {redacted(settings.out)}"))


def show(tables: Tables, console: Console) -> None:
    labels = by_label(tables)
    for index, own in enumerate(labels):
        if index:
            console.print()
        _show_label(own, console, len(labels))


def _show_label(tables: Tables, console: Console, labels: int) -> None:
    [run] = tables["runs"].to_pylist()
    warnings = run["warnings"][:_MOST_WARNINGS]
    console.print(plain(_heading(run), "bold"))
    if note := time_note(run["time"], run["time_why"]):
        console.print(plain(note))
    if run["rows_excluded"]:
        console.print(plain(f"Left out: {exclusions(run)}.", "yellow"))
    for table, rate in run["match_rates"] or ():
        console.print(plain(f"{percent(rate)} of the rows found a match in {table}."))
    if run["baseline_calibration"] is not None:
        ratio, slope = run["baseline_calibration"], run["baseline_slope"]
        # A night's other figures are its window's, but each day is recalibrated by itself.
        start = f"On {run['dates'][-1]}, the" if run["command"] == "nightly" else "The"
        fit = f"predicts {ratio:.3g} times the label's mean, with slope {slope:.3g}"
        console.print(Text(f"{start} baseline {fit}; it was recalibrated first."))
    console.print()
    lines = _LINES_IN_A_FILE
    if console.is_terminal:
        lines = console.height // labels - _FRAME_LINES - 2 * (len(warnings) + bool(note))
    view = import_module(f"logsieve.jobs.{run['command']}.view").view
    for part in view(tables, console.width, lines):
        console.print(part)
    for warning in warnings:
        console.print(Text.assemble(("warning ", "yellow"), plain(warning)))
    if rest := len(run["warnings"]) - len(warnings):
        console.print(Text(f"… and {counted(rest, 'more warning')} in the table `runs`", "dim"))


def as_text(tables: Tables) -> str:
    console = Console(
        file=io.StringIO(), record=True, width=100, force_jupyter=False, force_terminal=False
    )
    show(tables, console)
    return console.export_text().rstrip()


def _heading(run: Mapping[str, Any]) -> str:
    reading = f"{counted(run['scans'], 'scan')}, {run['reader']} reader, {run['seconds']:.1f} s"
    return f"{counted(run['rows_used'], 'row')}; {label_summary(run)} ({reading})"
