"""What the terminal shows of an evaluation and of an ensemble."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
from rich.console import RenderableType
from rich.text import Text

from logsieve.measures.features.verdict import percent
from logsieve.report.text import Tables, more, number, of_all_rows, open_table, plain, segments_note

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
_VERDICTS = {"better": "green", "worse": "red", "cannot tell": "yellow"}
_NAME_WIDTH = 20


def evaluation_view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    rows = headlines(tables["metrics"])
    values = {(row["model"], metric_title(row)): row["value"] for row in rows}
    titles = list(dict.fromkeys(metric_title(row) for row in rows if row["value"] is not None))
    models = list(dict.fromkeys(tables["metrics"]["model"].to_pylist()))
    room = width - min(max(plain(model).cell_len for model in models), _NAME_WIDTH)
    fitting = [
        t for n, t in enumerate(titles, 1) if sum(max(len(t), 7) + 2 for t in titles[:n]) <= room
    ]
    compared = [row for row in headlines(tables["comparisons"]) if metric_title(row) in titles[:2]]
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
        yield from _comparisons(
            sorted(compared, key=lambda r: models.index(r["model"])), 2 * most - 4
        )
    yield from segments_note(tables["metrics"])


def _comparisons(rows: list[dict[str, Any]], most: int) -> Iterator[RenderableType]:
    caveat = "" if rows[0]["basis"] == "units" else "; rows taken as independent, see --unit"
    yield Text()
    yield plain(f"Against {rows[0]['baseline']} (95% intervals{caveat}):", "bold")
    for row in rows[:most]:
        difference, interval = number(row["difference"], "+.3g"), f"({row['reason']})"
        if row["ci_low"] is not None:
            interval = f"[{row['ci_low']:+.2g}, {row['ci_high']:+.2g}]"
        yield Text.assemble(
            (f"{row['verdict']:<12}", _VERDICTS[row["verdict"]]),
            plain(f"{row['model']}: {metric_title(row)} {difference} {interval}"),
        )
    yield from more(len(rows) - most, "comparisons")


def diversity_view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    pairs = of_all_rows(tables["diversity_pairs"])
    basis = pairs[-1]["basis"]
    pairs = [row for row in pairs if row["basis"] == basis]
    pairs.sort(key=lambda row: (-(row["blend_gain"] or 0), -(row["disagreement"] or 0)))
    columns = {"blend_gain": "blend gain", "blend_weight": "share of a", "disagreement": "disagree"}
    columns |= {"q": "Q", "score_correlation": "score r", "residual_correlation": "resid. r"}
    columns |= {"double_fault": "both wrong"}
    names = [name for name in columns if any(row[name] is not None for row in pairs)]
    name_width = min(max(plain(r[k]).cell_len for r in pairs for k in ("model_a", "model_b")), 16)
    names = names[: max((width - 2 * name_width - 2) // 11, 1)]

    table, most = open_table(), max(lines - 3, 4)
    for title in "ab":
        table.add_column(title, no_wrap=True, max_width=name_width)
    for name in names:
        table.add_column(columns[name], justify="right", no_wrap=True)
    for row in pairs[:most]:
        cells = (
            percent(row[n]) if n == "blend_gain" and row[n] is not None else number(row[n], ".3f")
            for n in names
        )
        table.add_row(plain(row["model_a"]), plain(row["model_b"]), *cells)
    yield table
    yield from more(len(pairs) - most, "diversity_pairs")
    whole = {row["measure"]: row["value"] for row in of_all_rows(tables["diversity"])}
    if "mean_accuracy" in whole:
        yield Text(
            f"\nThe majority vote is right on {percent(whole['majority_vote_accuracy'])} of rows, "
            f"and the mean model on {percent(whole['mean_accuracy'])}. On correctness, "
            f"Kohavi-Wolpert variance is {whole['kohavi_wolpert']:.3f} and interrater κ is "
            f"{number(whole['interrater_kappa'], '.3f')}."
        )


def headlines(table: pa.Table) -> list[dict[str, Any]]:
    rows = [r for r in of_all_rows(table) if r["metric"] in HEADLINES and r["class"] is None]
    order = list(HEADLINES)
    return sorted(rows, key=lambda row: (order.index(row["metric"]), row["at"] is None))


def metric_title(row: Mapping[str, Any]) -> str:
    cut = row["at"] if row["threshold"] is None else row["threshold"]
    return HEADLINES[row["metric"]] + ("" if cut is None else f"@{cut:g}")
