"""What `transform fit` and `transform apply` print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Console

from logsieve.errors import counted, listing, printable, shortened
from logsieve.jobs.transform.options import ApplySettings, FitSettings
from logsieve.redaction import redacted

if TYPE_CHECKING:
    from logsieve.features.steps.pipeline import Pipeline, Transform
    from logsieve.jobs.transform.apply import Applied

_MOST_LINES = 40
_SHOWN = ("lower", "upper", "threshold", "center", "spread", "value", "median", "buckets", "depth")


def describe(pipeline: Pipeline) -> str:
    record, scans = pipeline.record, [scan["purpose"] for scan in pipeline.record["scans"]]
    basis = "with no scan, since there was nothing to learn"
    if scans:
        basis = f"from {counted(record['rows'], 'row')} in {counted(len(scans), 'scan')}"
    lines = [f"{counted(len(pipeline.columns), 'new column')}, {basis}", ""]
    if added := [name for name in pipeline.added if name in pipeline.columns]:
        lines.append(f"  {_names(added)}, from --derive, --join and --history")
    rows = [(_names(t.outputs), t.op, _parameters(t)) for t in pipeline.transforms[:_MOST_LINES]]
    widths = [max((len(row[at]) for row in rows), default=0) for at in range(2)]
    lines += [f"  {a:<{widths[0]}}  {op:<{widths[1]}}  {b}".rstrip() for a, op, b in rows]
    if hidden := pipeline.transforms[_MOST_LINES:]:
        lines.append(f"  … and {len(hidden):,} more")
    notes = [record["time_why"]] if record.get("time_why") else []
    if held := pipeline.held_out:
        how = f"the other folds, of {held.folds}"
        if held.time:
            how = f"earlier periods of {held.time!r}, of which there are {held.folds}"
        notes.append(f"`apply` gives the fit's own rows their woe and target from {how}.")
    if chained := [name for one in pipeline.transforms if one.scan > 1 for name in one.outputs]:
        notes.append(f"{listing(chained, 3)} learnt from fitted columns, which took another scan.")
    if "refine" in scans:
        notes.append("Columns with crowded values were scanned again, for their quantiles.")
    notes += [f"warning: {warning}" for warning in record["warnings"]]
    return redacted("\n".join(map(printable, [*lines, "", *notes] if notes else lines)))


def _names(outputs: list[str]) -> str:
    first = shortened(outputs[0], 48) if outputs else "(none)"
    return first + (f" and {len(outputs) - 1:,} more" if len(outputs) > 1 else "")


def _parameters(transform: Transform) -> str:
    params = transform.params
    if "points" in params:
        return f"on {counted(len(params['points']), 'sampled row')}"
    if "edges" in params:
        return counted(len(params["edges"]) + 1, "bin")
    if "size" in params or "levels" in params:
        return counted(params.get("size") or len(params["levels"]), "level")
    return ", ".join(f"{key} {params[key]:,.7g}" for key in _SHOWN if params.get(key) is not None)


def show_fit(fitted: object, settings: FitSettings, console: Console) -> None:
    """Print what Python shows of a fit, and where it was written."""
    _print([*repr(fitted).split("\n"), "", f"Wrote the transforms to {settings.out}"], console)


def show_applied(applied: Applied, settings: ApplySettings, console: Console) -> None:
    rows, added = counted(applied.frame.count(), "row"), counted(len(applied.columns), "new column")
    warnings = [f"warning: {warning}" for warning in applied.warnings]
    lines = [*warnings, f"Wrote {rows} with {added} to {settings.out}"]
    if applied.held_out:
        lines.append(f"{applied.held_out:,} of them took part in the fit, and were held out.")
    _print(lines, console)


def show_snapshot(saved: object, settings: ApplySettings, console: Console) -> None:
    _print([*repr(saved).split("\n"), "", f"Wrote the snapshot to {settings.out}"], console)


def _print(lines: list[str], console: Console) -> None:
    console.out("\n".join(map(printable, redacted(lines))))
