"""Whether a challenger beats the baseline. Runs on the driver."""

from typing import Any

from scipy import special

from logsieve.measures.models.jackknife import Metric, standard_error
from logsieve.measures.value import Undefined

_HIGHER = "auc pr_auc group_auc accuracy precision recall tpr f1 precision_at_k map ndcg dcg"
_LOWER = "log_loss normalised_entropy error_rate fpr mae wmae mape rmse rmsle"
# +1 where more is better. Metrics that are not here, such as counts, are not compared.
DIRECTIONS = dict.fromkeys(_HIGHER.split(), 1) | dict.fromkeys(_LOWER.split(), -1)
DIRECTIONS |= {f"{name}_macro": 1 for name in ("precision", "recall", "f1", "auc", "pr_auc")}


def compare(challenger: Metric, baseline: Metric) -> dict[str, Any]:
    """The paired difference and its 95% interval, by Student's t on the jackknife's folds."""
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
