"""Whether a challenger beats the baseline. Runs on the driver."""

from typing import Any

from scipy import special

from logsieve.measures.jackknife import Metric, standard_error
from logsieve.measures.model_metrics import DIRECTIONS
from logsieve.measures.value import Undefined


def compare(challenger: Metric, baseline: Metric) -> dict[str, Any]:
    """The paired difference and its 95% interval, by Student's t on the jackknife's blocks."""
    row = {"value": challenger.value, "baseline_value": baseline.value, "verdict": "cannot tell"}
    if isinstance(challenger.value, Undefined):
        return row | {"reason": challenger.value.reason}
    if isinstance(baseline.value, Undefined):
        return row | {"reason": baseline.value.reason}
    row["difference"] = difference = challenger.value - baseline.value
    error = standard_error(challenger.left_out - baseline.left_out)
    if isinstance(error, Undefined):
        return row | {"reason": error.reason}
    reach = error * float(special.stdtrit(len(challenger.left_out) - 1, 0.975))
    if abs(difference) > reach + 1e-12 * abs(baseline.value):
        row["verdict"] = "better" if difference * DIRECTIONS[challenger.name] > 0 else "worse"
    return row | {"ci_low": difference - reach, "ci_high": difference + reach}
