"""A run's tables as one HTML page."""

from collections.abc import Mapping

from logsieve.report import terminal
from logsieve.report.terminal import Tables


def build_page(tables: Tables, nights: Mapping[str, Tables] | None = None) -> str:
    """`nights` holds the tables `daily`, `alerts` and `runs` of each date, oldest first."""
    return terminal.as_html(tables)


def for_notebook(tables: Tables) -> str:
    return terminal.as_html(tables)
