"""Formats a run's names and values for the terminal and the page, and makes them safe to print."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.table import Table
from rich.text import Text

from logsieve.errors import percent, printable
from logsieve.measures.model_metrics import HEADLINES

Tables = Mapping[str, pa.Table]
_HELD_OUT = {
    "rows": "held-out rows",
    "units": "unseen units",
    "time": "later days",
    "units_and_time": "unseen units on later days",
}


def held_out(basis: str, tables: Tables) -> str:
    """Name the rows on which a figure was measured, such as "later hours"."""
    return _HELD_OUT[basis].replace("days", period_noun(tables))


def period_noun(tables: Tables) -> str:
    """Return what the run cut its time into. A run that does not say cut it into days."""
    return run_of(tables)["periods"] or "days"


def run_facts(run: Mapping[str, Any]) -> Iterator[str]:
    """Say how a run read its log: the rows' time, the joins and the baseline."""
    if run["time_why"] or run["time"]:
        yield run["time_why"] or f"The rows' time is {run['time']!r}."
    for table, rate in run["match_rates"] or ():
        yield f"{percent(rate)} of the rows found a match in {table}."
    if (ratio := run["baseline_calibration"]) is not None:
        # A night's other figures are its window's, but each day is recalibrated by itself.
        start = f"On {run['dates'][-1]}, the" if run["command"] == "nightly" else "The"
        fit = f"predicts {ratio:.3g} times the label's mean, with slope {run['baseline_slope']:.3g}"
        yield f"{start} baseline {fit}; it was recalibrated first."


def setting(tables: Tables, name: str) -> Any:
    return json.loads(run_of(tables)["settings"]).get(name)


def plain(text: str, style: str = "") -> Text:
    """Return text that shows as it is: Rich reads no markup in a `Text`."""
    return Text(printable(text), style=style)


def open_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def more(hidden: int, table: str) -> list[Text]:
    return [Text(f"… and {hidden:,} more in the table `{table}`", "dim")] if hidden > 0 else []


def run_of(tables: Tables) -> dict[str, Any]:
    """Return the row of `runs`. Of several labels, it is the first one's."""
    return tables["runs"][:1].to_pylist()[0]


def by_label(tables: Tables) -> dict[str, Tables]:
    return {
        label: {name: own.filter(pc.equal(own["label"], label)) for name, own in tables.items()}
        for label in tables["runs"]["label"].to_pylist()
    }


def dated(table: pa.Table, date: str) -> pa.Table:
    """Add a night's `date` to one of its tables, as a reader of all the nights gets it."""
    return table.add_column(0, "date", pa.repeat(date, len(table)))


def label_summary(run: Mapping[str, Any]) -> str:
    if run["task"] == "binary":
        return f"{run['label']} = {run['positive']} in {percent(run['label_mean'])}"
    if run["task"] == "multiclass":
        return f"{run['label']} has {len(run['classes']):,} classes"
    return f"{run['label']} is continuous, with mean {run['label_mean']:.6g}"


def of_all_rows(table: pa.Table) -> list[dict[str, Any]]:
    return table.filter(table["segment"].is_null()).to_pylist()


def segments_note(table: pa.Table) -> list[Text]:
    segments = len(table["segment"].unique().drop_null())
    note = Text(f"The tables hold the same for each of {segments:,} segments.", "dim")
    return [note] if segments else []


def number(value: float | None, pattern: str) -> str:
    if value is None:
        return "–"
    text = format(value, pattern)
    # A tiny negative value must not show as -0.000.
    return format(0.0, pattern) if not text.strip("-0.%") else text


def headlines(table: pa.Table) -> list[dict[str, Any]]:
    """Return the rows of the headline metrics over all segments, the most important first."""
    rows = [r for r in of_all_rows(table) if r["metric"] in HEADLINES and r["class"] is None]
    order = list(HEADLINES)
    return sorted(rows, key=lambda row: (order.index(row["metric"]), row["at"] is None))


def metric_title(row: Mapping[str, Any]) -> str:
    cut = row["at"] if row["threshold"] is None else row["threshold"]
    info = HEADLINES[row["metric"]]
    return (info.short or info.title) + ("" if cut is None else f"@{cut:g}")
