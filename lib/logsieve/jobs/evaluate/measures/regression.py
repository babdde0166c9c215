"""Errors of a model of a continuous label."""

import numpy as np

from logsieve.measures.jackknife import Jackknife, Metric, over
from logsieve.measures.value import Undefined
from logsieve.state.cells import Cells


def regression_metrics(sums: Cells, jackknife: Jackknife) -> list[Metric]:
    weight, absolute, nonzero = (
        jackknife.total(sums, n) for n in ("weight", "absolute", "nonzero")
    )
    rmsle = np.sqrt(over(np.maximum(jackknife.total(sums, "log_squared"), 0), weight))
    mape = 100 * over(jackknife.total(sums, "relative"), nonzero)
    return [
        Metric.of("mae", over(absolute, weight)),
        Metric.of("wmae", over(absolute, jackknife.total(sums, "events"))),
        Metric.of("rmse", np.sqrt(over(np.maximum(jackknife.total(sums, "squared"), 0), weight))),
        Metric.of(
            "rmsle", Undefined("value_not_above_minus_one") if sums["without_log"].any() else rmsle
        ),
        Metric.of("mape", mape, "all_labels_zero"),
        Metric.of("mape_excluded", weight[0] - nonzero[0]),
    ]
