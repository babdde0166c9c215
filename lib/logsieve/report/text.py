"""Formats a run's names and values for the terminal and the page, and makes them safe to print."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.table import Table
from rich.text import Text

from logsieve.errors import percent, printable
from logsieve.measures.model_metrics import HEADLINES

Tables = Mapping[str, pa.Table]
# With fewer stretches of time than this, an interval over them is very wide.
FEW_STRETCHES = 5
_NOTABLE_GAIN = 0.01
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
    return tables["runs"].to_pylist()[0]["periods"] or "days"


def time_note(time: str | None, why: str | None) -> str:
    """Say which column was the rows' time, if one was."""
    return why or (f"The rows' time is {time!r}." if time else "")


def setting(tables: Tables, name: str) -> Any:
    return json.loads(tables["runs"]["settings"][0].as_py()).get(name)


def plain(text: str, style: str = "") -> Text:
    """Return text that shows as it is: Rich reads no markup in a `Text`."""
    return Text(printable(text), style=style)


def open_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def more(hidden: int, table: str) -> list[Text]:
    return [Text(f"… and {hidden:,} more in the table `{table}`", "dim")] if hidden > 0 else []


def by_label(tables: Tables) -> list[Tables]:
    return [
        {name: table.filter(pc.equal(table["label"], label)) for name, table in tables.items()}
        for label in tables["runs"]["label"]
    ]


def label_summary(run: Mapping[str, Any]) -> str:
    if run["task"] == "binary":
        return f"{run['label']} = {run['positive']} in {percent(run['label_mean'])}"
    if run["task"] == "multiclass":
        return f"{run['label']} has {len(run['classes']):,} classes"
    return f"{run['label']} is continuous, with mean {run['label_mean']:.6g}"


def exclusions(run: Mapping[str, Any]) -> str:
    return ", ".join(f"{rows:,} with {why.replace('_', ' ')}" for why, rows in run["excluded"])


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


def interval_basis(row: Mapping[str, Any], tables: Tables) -> str:
    """Say which rows the interval of a comparison lets move together, and what follows."""
    has_units, stretches = row["basis"].startswith("units"), row["stretches"]
    noun = period_noun(tables)
    groups = ["unit"] * has_units + [noun.removesuffix("s")] * row["basis"].endswith("time")
    said = "The intervals take rows as independent."
    if groups:
        said = f"The intervals allow for the rows of one {' or '.join(groups)} moving together."
    if stretches and stretches < FEW_STRETCHES:
        said += f" {stretches} {noun} say little about other {noun}, so they are wide."
    elif stretches and noun in ("hours", "minutes"):
        said += " The log is too short to show how days differ."
    return said if has_units else f"{said} If users repeat, name the --unit."


def is_blend_unclear(first: Mapping[str, Any]) -> bool:
    """Tell whether one model is advised only because the blend's interval is wide."""
    return bool(first["weight"] == 1 and first["gain"] > 0 and first["ci_high"] > _NOTABLE_GAIN)


def blend_advice(rows: Sequence[Mapping[str, Any]]) -> str:
    """Sum up the table `blend`."""
    first, best = rows[0], min(rows, key=lambda row: row["loss"])
    gain = f"{percent(first['gain'])} (95% interval {percent(first['ci_low'])} to "
    gain += f"{percent(first['ci_high'])})"
    if is_blend_unclear(first):
        return (
            f"These rows cannot tell whether a blend beats {first['model']} alone. The best blend "
            f"removes {gain} of its loss."
        )
    if first["weight"] == 1:
        return f"{first['model']} alone is enough. The best blend would remove {gain} of its loss."
    return (
        f"The blend's held-out loss is {first['blend_loss']:#.4g}, against {best['loss']:#.4g} for "
        f"{best['model']} alone. That is {gain} less."
    )
