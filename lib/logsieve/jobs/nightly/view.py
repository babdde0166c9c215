"""What the terminal shows of a night: the window's features and models, and then the alerts."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from rich.console import RenderableType
from rich.text import Text

from logsieve.errors import counted
from logsieve.jobs.evaluate.view import evaluation_view
from logsieve.jobs.screen.view import screen_view
from logsieve.report.text import more, plain
from logsieve.state.day import LEAST_DAYS

_MOST_ALERTS = 8


def nightly_view(
    tables: Mapping[str, pa.Table], width: int, lines: int
) -> Iterator[RenderableType]:
    [run], alerts = tables["runs"].to_pylist(), tables["alerts"].to_pylist()
    first, last = run["dates"][0], run["dates"][-1]
    yield Text(f"The window of {last}: {counted(len(run['dates']), 'day')} from {first}.\n")
    lines -= min(len(alerts), _MOST_ALERTS) + 4
    has_models = "metrics" in tables
    yield from screen_view(tables, width, lines * 2 // 3 if has_models else lines)
    if has_models:
        yield Text()
        yield from evaluation_view(tables, width, lines // 3)
    yield Text()
    for alert in alerts[:_MOST_ALERTS]:
        yield Text.assemble((f"{alert['alert']} ", "bold red"), plain(alert["why"]))
    yield from more(len(alerts) - _MOST_ALERTS, "alerts")
    if run["history_days"] < LEAST_DAYS:
        yield Text(
            f"Figures are held against their history once {LEAST_DAYS} days are stored.", "dim"
        )
    elif not alerts:
        yield Text(f"No alerts on {last}.", "green")
