"""How good each method's features are, and how fast mRMR is.

`quality` selects on two thirds of a real log, trains two models that share no code with logsieve on
the chosen features, and gives the share of the log loss that they remove on the other third.
`speed` times mRMR's top 20 of the wide log against the screen, and against `mrmr-selection`.
"""

import argparse
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder

import logsieve
from logsieve.jobs.select.options import METHODS
from tests.bench import decisions, harness, logs
from tests.jobs.select.planted import select, steps

LOGS = ["criteo", "avazu", "adult", "bank-marketing"]
SIZES = (5, 10)
# Ten of these make 66 subsets. Ten of Criteo's 39 would make 635 million.
EXHAUSTIVE_FEATURES = 12
WIDE_ROWS = 1_000_000
PLANTED = {f"x{index}" for index in range(20)}


def choices(table, y, methods):
    """By method, its top 10 in order. Two plain rankings and textbook mRMR stand beside them."""
    columns = {name: table[name] for name in table} | {"y": y}
    result = select(columns, method=[m for m in methods if m != "exhaustive"], top=10)
    found = {method: steps(result, method=method) for method in methods}
    features = result.features
    found["screen's rank"] = features.feature.tolist()[:10]
    found["plain MI's rank"] = features.nlargest(10, "mi").feature.tolist()
    found["mrmr --relevance mi"] = steps(select(columns, method="mrmr", relevance="mi"))
    if "exhaustive" in methods:
        best = features.feature.tolist()[:EXHAUSTIVE_FEATURES]
        found["exhaustive"] = steps(select(columns, method="exhaustive", features=best))
    return found


def logistic(table, y, train, test):
    x = sparse.hstack([decisions.one_hot(table[name]) for name in table], "csr")
    model = LogisticRegression(C=0.1, solver="liblinear", intercept_scaling=10)
    return model.fit(x[train], y[train]).predict_proba(x[test])


def boosted(table, y, train, test):
    numbers, words = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    x = np.hstack([numbers.to_numpy(float), np.zeros(words.shape)])
    if words.shape[1]:
        codes = np.stack([pd.factorize(words[name])[0] for name in words], axis=1)
        encoder = TargetEncoder(smooth=20, cv=StratifiedKFold(5, shuffle=True, random_state=0))
        x[train, numbers.shape[1] :] = encoder.fit_transform(codes[train], y[train])
        x[test, numbers.shape[1] :] = encoder.transform(codes[test])
    model = HistGradientBoostingClassifier(
        learning_rate=0.06, max_depth=3, min_samples_leaf=40, early_stopping=False
    )
    return model.fit(x[train], y[train]).predict_proba(x[test])


def losses_removed(name, table, y, train, test, methods):
    warnings.simplefilter("ignore")
    start, known, rows = log_loss(y[test], np.full(len(test), y[train].mean())), {}, []
    chosen = choices(table.iloc[train], y[train], methods)
    sets = {(method, size): own[:size] for method, own in chosen.items() for size in SIZES}
    for (method, size), features in (sets | {("all features", 10): table.columns}).items():
        if (key := tuple(sorted(features))) not in known:
            judges = (judge(table[list(key)], y, train, test) for judge in (logistic, boosted))
            known[key] = np.mean([log_loss(y[test], predicted) for predicted in judges])
        row = {"log": name, "method": method, "size": size, "loss": known[key]}
        rows.append(row | {"removed": 100 * (1 - known[key] / start)})
    return rows


def quality(names, methods):
    data, tasks = decisions.data_sets(), []
    for name in names:
        table, y = data[name][0].rename(columns=str), np.asarray(data[name][1], int)
        folds = StratifiedKFold(3, shuffle=True, random_state=0).split(table, y)
        tasks += [delayed(losses_removed)(name, table, y, *fold, methods) for fold in folds]
    rows = [row for own in Parallel(n_jobs=-1, verbose=10)(tasks) for row in own]
    frame, means = pd.DataFrame(rows), {}
    losses = frame[frame["size"] == 10].pivot_table("loss", "method", "log", sort=False)
    print(f"Top 10: held-out log loss\n{losses.round(4)}\n")
    for size in SIZES:
        removed = frame[frame["size"] == size].pivot_table("removed", "method", "log", sort=False)
        removed["mean"] = means[size] = removed.mean(axis=1)
        print(f"Top {size}: % of it removed\n{removed.sort_values('mean')[::-1].round(2)}\n")
    behind = means[10][methods].max() - means[10]["gain"]
    return harness.report("points that gain is behind the best", behind, most=0.25)


def speed(rows, rounds):
    from mrmr import mrmr_classif

    harness.start_spark()
    path, found = logs.cached("wide", rows, logs.wide_part), {}

    def ours(method, out):
        result = logsieve.select(path, "click", method=method, top=20, out=out, overwrite=True)
        found[method] = steps(result)

    def peer():
        table = pd.read_parquet(path)
        label = table.pop("click")
        # Its workers would each be sent a copy of the table at every step.
        found["mrmr-selection"] = mrmr_classif(table, label, K=20, n_jobs=1, show_progress=False)

    def show(name, taken):
        planted = len(PLANTED.intersection(found[name]))
        harness.report_times({f"{name}, finding {planted} of the 20": taken})

    with tempfile.TemporaryDirectory() as out:
        screen = partial(logsieve.screen, path, "click", out=out, overwrite=True)
        times = harness.medians({"screen": screen, "mrmr": partial(ours, "mrmr", out)}, rounds)
        harness.report_times({"screen": times["screen"]})
        show("mrmr", times["mrmr"])
        met = harness.report("mrmr / screen", times["mrmr"] / times["screen"], most=1.5)
        # These have no target, and run once.
        show("mrmr-selection", harness.seconds(peer))
        show("gain", harness.seconds(partial(ours, "gain", out)))
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--logs", nargs="+", default=LOGS, choices=LOGS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--rows", type=int, default=WIDE_ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    met = []
    if asked.only != "speed":
        met.append(quality(asked.logs, list(dict.fromkeys(["gain", *asked.methods]))))
    if asked.only != "quality":
        met.append(speed(asked.rows, asked.rounds))
    sys.exit(not all(met))
