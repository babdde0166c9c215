"""Runs `nightly`."""

import sys
from collections import Counter

from logsieve.cli.commands import output_console, show_result
from logsieve.cli.progress import reporting
from logsieve.jobs.nightly.main import run_nights
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.report.text import plain


def run_nightly(inputs: list[str], settings: NightlySettings) -> int:
    """Of a backfill, show the last date in full, and the alerts of all."""
    console, nights, result = output_console(), [], None
    with reporting() as progress:
        for result in run_nights(inputs, settings, progress):
            [run] = result.tables["runs"].to_pylist()
            alerts = Counter(result.tables["alerts"]["alert"].to_pylist())
            nights.append((run["dates"][-1], alerts, run["failed_on"]))
    assert result
    for date, alerts, _ in nights[:-1]:
        raised = ", ".join(f"{name} ({count:,})" for name, count in alerts.items())
        console.print(plain(f"{date}: {f'alerts on {raised}' if raised else 'no alerts'}"))
    show_result(result.tables, settings.out)
    if failed := sorted({name for *_, names in nights for name in names}):
        print(f"error: --fail-on names the alerts raised on {', '.join(failed)}.", file=sys.stderr)
    return 3 if failed else 0
