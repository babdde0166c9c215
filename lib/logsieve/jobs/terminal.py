"""A run's tables and decisions as text. The tables come from the function `view` of the job."""

import io
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from logsieve.errors import counted
from logsieve.jobs.decisions import decisions_of, of_job
from logsieve.redaction import redacted
from logsieve.report.decision import Decision
from logsieve.report.text import Tables, by_label, label_summary, plain, run_facts, run_of

_STYLES = {"good": "bold green", "bad": "bold red", "care": "bold yellow", "plain": "bold"}
# What surrounds a table besides: the heading, its own header, the closing lines and the prompt.
_FRAME_LINES = 11
_LINES_IN_A_FILE = 50


def show_result(result: Any, settings: Any, console: Console) -> None:
    """Print a `Result`, and say where it was written."""
    show(result.tables, console)
    if settings.out:
        console.print(plain(f"Wrote {', '.join(result.tables)} to {redacted(settings.out)}"))


def show(tables: Tables, console: Console) -> None:
    labels = by_label(tables)
    for index, own in enumerate(labels.values()):
        if index:
            console.print()
        _show_label(own, console, len(labels))


def _show_label(tables: Tables, console: Console, labels: int) -> None:
    run = run_of(tables)
    facts, decisions = list(run_facts(run)), _drawn(decisions_of(tables))
    console.print(plain(_heading(run), "bold"), *map(plain, facts), "", sep="\n")
    lines = _LINES_IN_A_FILE
    if console.is_terminal:
        taken = _FRAME_LINES + 2 * len(facts) + len(console.render_lines(decisions))
        lines = console.height // labels - taken
    view = of_job(tables, "view", "view")
    for part in (*(view(tables, console.width, lines) if view else ()), "", decisions):
        console.print(part)


def _drawn(decisions: list[Decision]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for one in decisions:
        grid.add_row(Text(one.tag, _STYLES[one.tone]), Text(str(one.lead), "bold"))
        for detail in one.first_details:
            grid.add_row("", Text(str(detail)))
    return grid


def as_text(tables: Tables) -> str:
    console = Console(
        file=io.StringIO(), record=True, width=100, force_jupyter=False, force_terminal=False
    )
    show(tables, console)
    return "\n".join(map(str.rstrip, console.export_text().rstrip().split("\n")))


def _heading(run: Mapping[str, Any]) -> str:
    reading = f"{counted(run['scans'], 'scan')}, {run['reader']} reader, {run['seconds']:.1f} s"
    return f"{counted(run['rows_used'], 'row')}; {label_summary(run)} ({reading})"
