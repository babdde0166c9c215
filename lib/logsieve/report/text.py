"""Names and values from a log, made safe to print."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.table import Table
from rich.text import Text

from logsieve.errors import percent, printable

Tables = Mapping[str, pa.Table]
# In order of importance. Those that a run has are shown, as far as there is room.
HEADLINES = {
    "ndcg": "NDCG",
    "map": "MAP",
    "precision_at_k": "P",
    "auc": "AUC",
    "log_loss": "log loss",
    "group_auc": "group AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "auc_macro": "macro AUC",
    "pr_auc": "PR-AUC",
    "normalised_entropy": "norm. ent.",
    "calibration": "calibration",
    "accuracy": "accuracy",
    "f1": "F1",
    "f1_macro": "macro F1",
    "precision": "precision",
    "recall": "recall",
    "mape": "MAPE %",
    "rmsle": "RMSLE",
}


def plain(text: str, style: str = "") -> Text:
    """Rich reads no markup in a `Text`."""
    return Text(printable(text), style=style)


def open_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def more(hidden: int, table: str) -> list[Text]:
    return [Text(f"… and {hidden:,} more in the table `{table}`", "dim")] * (hidden > 0)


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
    return [Text(f"The tables hold the same for each of {segments:,} segments.", "dim")] * bool(
        segments
    )


def number(value: float | None, pattern: str) -> str:
    if value is None:
        return "–"
    text = format(value, pattern)
    return format(0.0, pattern) if not text.strip("-0.%") else text


def headlines(table: pa.Table) -> list[dict[str, Any]]:
    rows = [r for r in of_all_rows(table) if r["metric"] in HEADLINES and r["class"] is None]
    order = list(HEADLINES)
    return sorted(rows, key=lambda row: (order.index(row["metric"]), row["at"] is None))


def metric_title(row: Mapping[str, Any]) -> str:
    cut = row["at"] if row["threshold"] is None else row["threshold"]
    return HEADLINES[row["metric"]] + ("" if cut is None else f"@{cut:g}")
