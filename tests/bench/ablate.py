"""`ablate` against an independent retraining of LightGBM, and against lofo-importance."""

import argparse
import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
from lofo import Dataset, LOFOImportance
from scipy import stats
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import logsieve
from tests.bench import harness, real_logs
from tests.bench.decisions import data_sets

# A model that suits logs as small as the public ones, and that can be retrained independently.
MODEL = {"n_estimators": 60, "num_leaves": 12, "min_data_per_group": 200, "cat_smooth": 50}


def classifier():
    return lightgbm.LGBMClassifier(**MODEL, n_jobs=1, verbose=-1)


def retrained(log, y, in_use, seed):
    x = log.astype(dict.fromkeys(log.select_dtypes(exclude="number"), "category"))
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)

    def loss(names):
        p = cross_val_predict(
            classifier(), x[names], y, cv=folds, method="predict_proba", n_jobs=-1
        )
        return log_loss(y, p[:, 1])

    base = loss(in_use)
    return pd.Series(
        {
            name: 1 - base / loss([one for one in in_use if one != name])
            if name in in_use
            else 1 - loss([*in_use, name]) / base
            for name in log
        }
    )


def accuracy():
    """The model has every third column, and the others are candidates."""
    met, covered = [], []
    for name, (log, y) in data_sets().items():
        if name == "planted":
            continue
        log = log.rename(columns=lambda column: f"f{column}".replace(".", "_"))
        in_use = list(log.columns[::3])
        first, second = (retrained(log, y, in_use, seed) for seed in (1, 2))
        found = logsieve.ablate(log.assign(y=y), "y", in_use=in_use, model_option=MODEL).ablation
        found = found.set_index("feature").loc[first.index]
        ours = np.mean([stats.spearmanr(found.lift, other)[0] for other in (first, second)])
        repeat = round(stats.spearmanr(first, second)[0], 2)
        met.append(harness.report(f"{name}: Spearman", round(ours, 2), least=min(repeat, 0.95)))
        covered += [*first.between(found.ci_low - 1e-12, found.ci_high + 1e-12)]
    return [*met, harness.report("intervals that cover it", np.mean(covered), least=0.9)]


def in_time_order():
    """With no options but the features in use, against a model of the earlier 70% of the rows."""
    met = []
    for name in ("flights", "assistments"):
        log = getattr(real_logs, name)()
        truth = real_logs.later_lifts(log)
        found = logsieve.ablate(log.rows, log.label, in_use=log.in_use).ablation
        found = found.set_index("feature").loc[truth.index]
        clear = found.verdict[truth.lift > 3 * truth.error]
        print(f"  {name}: of {len(clear)} clear lifts, {clear.value_counts().to_dict()}")
        agreement = round(stats.spearmanr(found.lift, truth.lift)[0], 2)
        refused = int(clear.isin(["hurts", "no effect"]).sum())
        ids = int((found.verdict[log.ids_of_time] == "helps").sum())
        met += [
            harness.report(f"{name}: Spearman with the later lift", agreement, least=0.9),
            harness.report(f"{name}: clear lifts turned down", refused, most=0),
            harness.report(f"{name}: ids of time that help", ids, most=0),
        ]
    return met


def speed(rows):
    """100 features are in use, of which 20 bear on the label."""
    rng, effects = np.random.default_rng(0), np.append(np.linspace(0.8, 0.1, 20), np.zeros(80))
    log = pd.DataFrame(rng.normal(size=(rows, 100))).add_prefix("x")
    names, found = list(log), {}
    log["y"] = (rng.random(rows) < expit(log @ effects - 1)).astype(int)

    def ours():
        result = logsieve.ablate(log, "y", in_use=names, model_option=MODEL, sample_rows=rows)
        found["ablate"] = result.ablation.set_index("feature").lift

    def theirs():
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        lofo = LOFOImportance(
            Dataset(log, "y", names), "neg_log_loss", classifier(), cv=folds, n_jobs=2
        )
        found["lofo-importance"] = lofo.get_importance().set_index("feature").importance_mean

    times = harness.medians({"ablate": ours, "lofo-importance": theirs}, 1, warm_up=False)
    harness.report_times(times)
    for name, lifts in found.items():
        top = len(set(lifts.nlargest(20).index) & set(names[:20]))
        agreement = stats.spearmanr(lifts[names[:20]], effects[:20])[0]
        print(f"  {name}: {top} of its top 20 are planted, in an order of Spearman {agreement:.2f}")
    return harness.report(
        "lofo-importance / ablate", times["lofo-importance"] / times["ablate"], least=3
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    harness.start_spark()
    sys.exit(not all([*in_time_order(), *accuracy(), speed(given.rows)]))
