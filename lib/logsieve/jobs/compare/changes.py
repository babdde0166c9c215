"""What changed between two stored runs, beyond the noise of their rows.

The tables hold few standard errors, so most are estimated from each run's `Evidence`. The runs are
taken as independent samples.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from math import hypot, sqrt
from typing import Any

from scipy import special

from logsieve.errors import InputError, counted, listing, percent, shortened
from logsieve.jobs.compare.evidence import Evidence, evidence_of, starting_loss
from logsieve.report.decision import Row
from logsieve.report.text import Tables, by_label, headlines, metric_title, of_all_rows, run_of

_ALPHA = 0.01
# These say where a run is kept or how it is executed, and change no result.
_INCIDENTAL = ("out", "overwrite", "report", "mlflow", "master", "reader", "shards", "states")
# These verdicts do not follow from the gain, so a change to or from them counts by itself.
_OF_KIND = ("suspect", "constant")


def changes(before: Tables, after: Tables) -> dict[str, list[str]]:
    """Return sentences under their headings. An empty list means that nothing changed there."""
    sides = by_label(before), by_label(after)
    pairs = [(sides[0][label], sides[1][label]) for label in sides[0] if label in sides[1]]
    if not pairs:
        raise InputError(
            f"The runs share no label: {listing(sides[0])} against {listing(sides[1])}."
        )
    found = {"Settings": [*_settings(*map(run_of, pairs[0]))]}
    for old, new in pairs:
        both = evidence_of(old, new)
        of = f" for {both[0].run['label']}" if len(pairs) > 1 else ""
        found[f"Rows{of}"] = [*_rows(both)]
        for table, (heading, compare) in _SECTIONS.items():
            if table in old and table in new and (len(old[table]) or len(new[table])):
                found[heading + of] = [*compare(old, new, both)]
    return found


def _settings(old: Row, new: Row) -> Iterator[str]:
    """An option that one release or command lacks is no difference."""
    a, b = (
        json.loads(r["settings"]) | {"command": r["command"], "input": r["input"]}
        for r in (old, new)
    )
    for name in a:
        if name in b and a[name] != b[name] and name not in _INCIDENTAL:
            was, now = (
                "not set" if v in (None, []) else shortened(str(v)) for v in (a[name], b[name])
            )
            yield f"{name}: {was} → {now}"


def _rows(both: list[Evidence]) -> Iterator[str]:
    old, new = (one.run for one in both)
    if old["rows_used"] != new["rows_used"]:
        yield f"{old['rows_used']:,} → {counted(new['rows_used'], 'row')}"
    if old["task"] == new["task"] != "multiclass":
        yield from _label(both)
    yield from dict.fromkeys(one.caveat for one in both if one.caveat)


def _label(both: list[Evidence]) -> Iterator[str]:
    old, new = (one.run["label_mean"] for one in both)
    change = f"rate: {percent(old)} → {percent(new)}"
    if both[0].run["task"] == "continuous":
        change = f"mean: {old:.6g} → {new:.6g}"
    if _differ(old, new, hypot(*(one.mean_error for one in both)), 1):
        yield f"The label's {change}"
    elif _differ(old, new, hypot(*(one.event_error or one.mean_error for one in both)), 1):
        yield (
            f"Over all impressions, {percent(old)} → {percent(new)} are positive. The merged rows "
            "differ enough that another sample of them could do that."
        )


def _differ(old: float, new: float, error: float, tried: int) -> bool:
    return abs(new - old) > -special.ndtri(_ALPHA / 2 / tried) * error + 1e-9 * abs(old)


def _paired(
    old: Tables, new: Tables, table: str, key: str
) -> tuple[list[str], list[tuple[Row, Row]]]:
    """Return sentences on the subjects that came or went, and the rows of those that stayed."""
    a, b = ({row[key]: row for row in of_all_rows(side[table])} for side in (old, new))
    lone = {"New": [name for name in b if name not in a], "Gone": [n for n in a if n not in b]}
    said = [f"{word}: {listing(names, 20)}" for word, names in lone.items() if names]
    return said, [(a[name], b[name]) for name in b if name in a]


def _gain_error(gain: float, levels: float, evidence: Evidence) -> float:
    """The variance of an information is twice itself, plus what its levels add by chance."""
    nats = evidence.events * starting_loss(evidence.run)
    return sqrt(2 * abs(gain) * nats + min(levels, 32) / 2) / nats


def _features(old: Tables, new: Tables, both: list[Evidence]) -> Iterator[str]:
    said, pairs = _paired(old, new, "features", "feature")
    yield from said
    faint = []
    for a, b in pairs:
        shares = [row["coverage"] or 0.0 for row in (a, b)]
        spread = sum(s * (1 - s) / one.rows for s, one in zip(shares, both, strict=True))
        if _differ(shares[0], shares[1], sqrt(max(spread, 0)), len(pairs)):
            yield f"{b['feature']}: coverage {percent(shares[0])} → {percent(shares[1])}"
        name = (
            "gain"
            if None in (a["gain_over_baseline"], b["gain_over_baseline"])
            else "gain_over_baseline"
        )
        gains = [row[name] or 0.0 for row in (a, b)]
        errors = map(_gain_error, gains, (a["levels"] or 32, b["levels"] or 32), both)
        moved = _differ(gains[0], gains[1], hypot(*errors), len(pairs))
        turned = a["verdict"] != b["verdict"]
        verdict = f"{a['verdict']} → {b['verdict']}" if turned else f"still {b['verdict']}"
        if moved or (turned and {a["verdict"], b["verdict"]} & {*_OF_KIND}):
            figures = f"{name.replace('_', ' ')} {percent(gains[0])} → {percent(gains[1])}"
            yield f"{b['feature']}: {verdict}; {figures}"
        elif turned:
            faint.append(f"{b['feature']} ({verdict})")
    if faint:
        yield f"With gains that differ only by noise: {shortened(', '.join(faint), 400)}"


def _called(tables: Tables, metric: Row) -> float:
    """Return the weight that a model calls positive at a metric's threshold."""
    keys = ("model", "threshold", "class")
    own = (
        r for r in of_all_rows(tables["confusion"]) if all(r[key] == metric[key] for key in keys)
    )
    return sum(row["tp"] + row["fp"] for row in own)


def _metric_error(row: Row, evidence: Evidence, tables: Tables) -> float:
    run = evidence.run
    value, rows, rate = row["value"], evidence.events, run["label_mean"]
    rare = max(rows * min(rate, 1 - rate), 1) if run["task"] == "binary" else rows / 4
    match row["metric"]:
        case "auc" | "auc_macro":  # Hanley and McNeil's, where one class is the rarer.
            return sqrt(max(value / (2 - value), 2 * value**2 / (1 + value)) - value**2) / sqrt(
                rare
            )
        case "log_loss" | "normalised_entropy" | "calibration":
            return abs(value) / sqrt(rare) * (0.5 if row["metric"] == "normalised_entropy" else 1)
        case "rmse" | "rmsle" | "mae" | "mape":
            return 1.5 * abs(value) / sqrt(rows)
        case "precision" if row["threshold"] is not None:
            return 0.5 / sqrt(max(_called(tables, row) / run["total_weight"] * rows, 1))
        case "accuracy":
            return sqrt(value * (1 - value) / rows)
        case "ndcg" | "map" | "precision_at_k" | "group_auc":
            groups = (r["value"] for r in of_all_rows(tables["metrics"]) if r["metric"] == "groups")
            return 0.4 / sqrt(min(next(groups, None) or 1, rows))
    return 0.5 / sqrt(rare)


def _headlines(sides: Sequence[Tables], table: str, needed: str) -> tuple[dict[Any, Row], ...]:
    """Return each run's headline rows that have the `needed` column, by model and title."""
    rows = (headlines(side[table]) for side in sides)
    return tuple(
        {(r["model"], metric_title(r)): r for r in own if r[needed] is not None} for own in rows
    )


def _metrics(old: Tables, new: Tables, both: list[Evidence]) -> Iterator[str]:
    yield from _paired(old, new, "metrics", "model")[0]
    a, b = _headlines((old, new), "metrics", "value")
    for key in sorted(filter(a.__contains__, b), key=lambda key: key[0]):
        error = hypot(*map(_metric_error, (a[key], b[key]), both, (old, new)))
        if _differ(a[key]["value"], b[key]["value"], error, len(b)):
            yield f"{key[0]}: {key[1]} {a[key]['value']:#.4g} → {b[key]['value']:#.4g}"


def _comparisons(old: Tables, new: Tables, _: list[Evidence]) -> Iterator[str]:
    a, b = _headlines((old, new), "comparisons", "ci_low")
    for key in filter(a.__contains__, b):
        if change := _moved(a[key], b[key], "difference", "+.3g", len(b)):
            yield f"{key[0]}: {key[1]} {change}"


def _moved(a: Row, b: Row, name: str, pattern: str, tried: int) -> str | None:
    """Describe how an estimate and its verdict changed, if that is beyond their intervals."""
    error = hypot(*((row["ci_high"] - row["ci_low"]) / 3.92 for row in (a, b)))
    change = " → ".join(f"{row[name]:{pattern}} ({row['verdict']})" for row in (a, b))
    return change if _differ(a[name], b[name], error, tried) else None


def _ablation(old: Tables, new: Tables, _: list[Evidence]) -> Iterator[str]:
    said, pairs = _paired(old, new, "ablation", "feature")
    yield from said
    for a, b in pairs:
        if change := _moved(a, b, "lift", "+.2%", len(pairs)):
            yield f"{b['feature']}: {change}"


def _selection(old: Tables, new: Tables, _: list[Evidence]) -> Iterator[str]:
    helping = [{"selection": s["selection"].filter(s["selection"]["helps"])} for s in (old, new)]
    yield from _paired(helping[0], helping[1], "selection", "feature")[0]


def _slices(old: Tables, new: Tables, _: list[Evidence]) -> Iterator[str]:
    yield from _paired(old, new, "slices", "slice")[0]


_SECTIONS = {
    "features": ("Features", _features),
    "selection": ("Chosen features", _selection),
    "ablation": ("Lifts", _ablation),
    "metrics": ("Metrics", _metrics),
    "comparisons": ("Differences from the baseline", _comparisons),
    "slices": ("Slices", _slices),
}
