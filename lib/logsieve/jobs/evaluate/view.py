"""What the terminal shows of an evaluation."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from logsieve.errors import AlertsRaised
from logsieve.jobs.evaluate.standings import standings
from logsieve.jobs.terminal import show_result
from logsieve.report.text import (
    Tables,
    headlines,
    metric_title,
    more,
    number,
    open_table,
    plain,
    segments_note,
)

_VERDICTS = {"better": "green", "worse": "red", "cannot tell": "yellow"}
_NAME_WIDTH = 20


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    rows = headlines(tables["metrics"])
    values = {(row["model"], metric_title(row)): row["value"] for row in rows}
    titles = list(dict.fromkeys(metric_title(row) for row in rows if row["value"] is not None))
    models = list(dict.fromkeys(tables["metrics"]["model"].to_pylist()))
    room = width - min(max(plain(model).cell_len for model in models), _NAME_WIDTH)
    ends = accumulate(max(len(title), 7) + 2 for title in titles)
    fitting = [title for title, end in zip(titles, ends, strict=True) if end <= room]
    ranked = standings(tables["comparisons"], tables.get("by_day"))
    compared = [row for row in headlines(tables["comparisons"]) if metric_title(row) in titles[:2]]
    decided = (row for one in ranked for row in one.deciding if row["verdict"] != "cannot tell")
    compared += [row for row in decided if row not in compared]
    most = max(lines // (3 if compared else 1), 4)

    table = open_table()
    table.add_column("model", no_wrap=True, max_width=_NAME_WIDTH)
    for title in fitting:
        table.add_column(title, justify="right", no_wrap=True)
    for model in models[:most]:
        table.add_row(plain(model), *(number(values.get((model, t)), "#.4g") for t in fitting))
    yield table
    yield from more(len(models) - most, "metrics")
    if compared:
        compared.sort(key=lambda row: models.index(row["model"]))
        yield from _comparisons(compared, 2 * most - 4)
    yield from segments_note(tables["metrics"])


def _comparisons(rows: list[dict[str, Any]], most: int) -> Iterator[RenderableType]:
    yield Text()
    yield plain(f"Against {rows[0]['baseline']} (95% intervals):", "bold")
    for row in rows[:most]:
        difference, interval = number(row["difference"], "+.3g"), f"({row['reason']})"
        if row["ci_low"] is not None:
            interval = f"[{row['ci_low']:+.2g}, {row['ci_high']:+.2g}]"
        if row["metric"] == "calibration":
            interval += f", {row['value']:.2f} against {row['baseline_value']:.2f}"
        yield Text.assemble(
            (f"{row['verdict']:<12}", _VERDICTS[row["verdict"]]),
            plain(f"{row['model']}: {metric_title(row)} {difference} {interval}"),
        )
    yield from more(len(rows) - most, "comparisons")


def show_evaluation(result: Any, settings: Any, console: Console) -> None:
    show_result(result, settings, console)
    if failed_on := result.tables["runs"]["failed_on"][0].as_py():
        places = " and ".join("in a segment" if one == "segment" else one for one in failed_on)
        raise AlertsRaised(f"--fail-on: a challenger is clearly worse {places}.")
