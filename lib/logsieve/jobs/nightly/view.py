"""What the terminal shows of a night: the window's features and models."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from logsieve.errors import counted
from logsieve.jobs.evaluate.view import view as evaluation_view
from logsieve.jobs.nightly.main import Nights
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.screen.view import view as screen_view
from logsieve.jobs.terminal import show_result
from logsieve.report.text import Tables, plain


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    dates = tables["runs"]["dates"][0].as_py()
    yield Text(f"The window of {dates[-1]}: {counted(len(dates), 'day')} from {dates[0]}.\n")
    has_models = bool(tables.get("metrics"))
    yield from screen_view(tables, width, lines * 2 // 3 - 2 if has_models else lines - 2)
    if has_models:
        yield Text()
        yield from evaluation_view(tables, width, lines // 3)


def show_nights(nights: Nights, settings: NightlySettings, console: Console) -> None:
    """Print the last date in full, after a line of alerts for each earlier date of a backfill."""
    for date, alerts in list(nights.alerts.items())[:-1]:
        counts = Counter(alert["alert"] for alert in alerts)
        raised = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
        console.print(plain(f"{date}: {f'alerts on {raised}' if raised else 'no alerts'}"))
    show_result(nights.last, settings, console)
    if nights.unsent:
        console.print(Text.assemble(("warning ", "yellow"), nights.unsent))
