"""One word for each feature, and the reason in plain words."""

from dataclasses import dataclass

from logsieve.errors import counted
from logsieve.measures.feature import Findings
from logsieve.measures.target import Target

VERDICTS = ("keep", "weak", "suspect", "sparse", "noise", "constant")


@dataclass(frozen=True)
class Thresholds:
    suspect_gain: float
    suspect_share: float
    sparse_coverage: float
    noise_nats: float
    weak_gain: float


def percent(share: float) -> str:
    """Three digits, but never an exponent or a rounded 0% or 100%."""
    if 0 < share < 0.00001:
        return "<0.001%"
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{share * 100:.3g}%" if share >= 0.01 else f"{share * 100:.2g}%"


def judge(found: Findings, target: Target, thresholds: Thresholds) -> tuple[str, str]:
    """Return the verdict and why. The first rule that matches wins."""
    verdict, why = _first_match(found, target, thresholds)
    if found.is_coarse and verdict != "constant":
        why += " Many of its values lie too close together to tell apart, so it may gain more."
    if found.reading.note:
        why += f" It {found.reading.note}"
    return verdict, why


def _first_match(found: Findings, target: Target, thresholds: Thresholds) -> tuple[str, str]:
    gain, coverage = found.measures["gain"], found.measures["coverage"]
    loss = "squared error" if target.task == "continuous" else "log loss"
    removes = f"{percent(gain)} of the {loss}"
    check = "Check that it is known before the label is."
    if found.table.levels < 2:
        return "constant", "Every row has the same value." if coverage else "It is always missing."
    if gain >= thresholds.suspect_gain:
        return "suspect", f"Alone it removes {removes}, which suggests a leak. {check}"
    if found.pure_share >= thresholds.suspect_share:
        rarer = target.classes[int(target.shares[1] <= target.shares[0])]
        held = f"{percent(found.pure_share)} of class {rarer}"
        return (
            "suspect",
            f"Values that almost never occur with the other class hold {held}. {check}",
        )

    is_clear = found.gain.evidence > thresholds.noise_nats
    if coverage < thresholds.sparse_coverage and not is_clear:
        return "sparse", f"Present in only {percent(coverage)} of rows, with no clear gain."
    if not is_clear and not found.is_coarse:
        rows = target.totals["rows"].sum()
        if found.kind == "category" or found.category:
            levels = found.measures["levels"]
            if levels > max(rows * coverage / 2, 2):
                seen = f"{counted(levels, 'value')} in {counted(rows, 'row')}"
                return "noise", f"It looks like an id: {seen}, and no gain on other rows."
        return "noise", f"It gains no more than chance would on {counted(rows, 'row')}."
    if not is_clear:
        return "weak", "No clear gain."
    if gain < thresholds.weak_gain:
        return "weak", f"The signal is real, but it removes only {removes}."
    return "keep", f"Removes {removes}{_how(found)}."


def _how(found: Findings) -> str:
    if found.kind == "category":
        return ", when its integers are read as categories" if found.number else ""
    r, best = found.measures["pearson"], found.measures["pearson_transformed"]
    if isinstance(r, float) and isinstance(best, float) and abs(best) > abs(r) + 0.02:
        return f"; r goes from {r:.2f} to {best:.2f} with {found.measures['best_transform']}"
    return ""
