"""Retrains a real model with and without each candidate, and asks which ranking foresaw the lift.

On logs in time order, the model is LightGBM, trained on earlier rows and tested on later ones. On
shuffled tables, it is an L2 logistic regression on one-hot levels and quantile bins, scored by
five-fold log loss. A repeat on other rows shows how well any ranking could do.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import OneHotEncoder

from tests.bench import harness, real_logs
from tests.conftest import DATA
from tests.sparkless import screen

RANKINGS = ["pearson", "mi", "chi2", "iv", "gain", "gain_over_baseline"]
# The screen calls a smaller gain weak.
CLEAR_LIFT = 0.001


def planted():
    rng, n = np.random.default_rng(0), 20_000
    columns, logit = {}, np.full(n, -2.0)
    for index, strength in enumerate(np.geomspace(0.03, 0.6, 8)):
        x, level = rng.normal(size=n), rng.integers(0, 4 ** (1 + index % 5), n)
        logit += strength * ((x, abs(x) * 1.5 - 1.2)[index % 2] + rng.normal(size=1_024)[level])
        columns |= {f"x{index}": x, f"c{index}": level.astype(str)}
        columns[f"echo{index}"] = x + rng.normal(size=n)
    columns |= {"id": np.arange(n).astype(str), "noise": rng.normal(size=n)}
    return pd.DataFrame(columns), rng.random(n) < expit(logit)


def data_sets():
    as_text = dict.fromkeys(range(14, 40), str)
    parts = (DATA / "criteo" / name for name in ("train.txt", "test.txt"))
    criteo = pd.concat(
        (pd.read_csv(p, sep="\t", header=None, dtype=as_text) for p in parts), ignore_index=True
    )
    avazu = pd.read_csv(DATA / "avazu" / "train.csv", dtype=str).drop(columns="hour")
    adult = pd.read_csv(DATA / "adult" / "adult.data", header=None, skipinitialspace=True)
    bank = pd.read_csv(DATA / "bank-marketing" / "bank-additional.csv", sep=";")
    return {
        "criteo": (criteo, criteo.pop(0) == 1),
        "avazu": (avazu, avazu.pop("click") == "1"),
        "adult": (adult, adult.pop(14) == ">50K"),
        "bank-marketing": (bank, bank.pop("y") == "yes"),
        "planted": planted(),
    }


def one_hot(column):
    """A number in 16 quantile bins of its rows, and in 16 of its distinct values for the tails."""
    views = [column]
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 16:
        edges = (np.nanquantile(v, np.arange(1, 16) / 16) for v in (column, column.unique()))
        views = [np.where(column.isna(), -1, np.digitize(column, np.unique(e))) for e in edges]
    codes = np.stack([pd.factorize(view)[0] for view in views], axis=1)
    return OneHotEncoder().fit_transform(codes)


def out_of_fold(x, y, seed, strength):
    predicted = np.zeros(len(y))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
        model = LogisticRegression(C=strength, solver="liblinear", intercept_scaling=10)
        predicted[test] = model.fit(x[train], y[train]).predict_proba(x[test])[:, 1]
    return predicted


def lifts(blocks, base, y, seed):
    """The log loss that each block removes, at the better of two scales for its own columns."""
    fixed = [sparse.csr_matrix((len(y), 1)), *base]
    start = log_loss(y, out_of_fold(sparse.hstack(fixed, "csr"), y, seed, 0.1))
    return pd.Series(
        {
            name: start
            - min(
                log_loss(
                    y, out_of_fold(sparse.hstack([*fixed, block * scale], "csr"), y, seed, 0.1)
                )
                for scale in (0.7, 2.5)
            )
            for name, block in blocks.items()
        }
    )


def agreement(table, y, blocks, base):
    columns, options = {name: table[name] for name in blocks} | {"y": y}, {}
    if base:
        columns["score"], options = (
            out_of_fold(sparse.hstack(base, "csr"), y, 9, 0.1),
            {"baseline": "score"},
        )
    found = (
        screen(columns, sample_rows=0, **options).features.set_index("feature").loc[list(blocks)]
    )
    truth = lifts(blocks, base, y, seed=0)
    rankings = {
        name: found[name].astype(float).abs().fillna(0) for name in RANKINGS[: 5 + bool(base)]
    }
    rankings["repeat"] = lifts(blocks, base, y, seed=1)
    return {name: stats.spearmanr(values, truth).statistic for name, values in rankings.items()}


def in_time_order(name, log):
    """Screen the log that production wrote, with no flag but the label and the baseline."""
    found = screen(real_logs.with_logged_score(log), log.label, baseline="score").features
    truth = real_logs.later_lifts(log, real_logs.RETRAININGS)
    truth["repeat"] = real_logs.later_lifts(log, (0.3, 0.5, 0.7, 0.9), seed=1).lift
    truth["last 30%"] = real_logs.later_lifts(log).lift
    table = truth.join(found.set_index("feature")[["gain_over_baseline", "verdict"]])
    print(f"{name}\n{table.sort_values('lift').round(4).to_string()}")
    spearman = table.corr("spearman", numeric_only=True)
    last = spearman["last 30%"].gain_over_baseline
    print(f"  Spearman of a repeat {spearman.lift.loc['repeat']:.2f}, with the last 30% {last:.2f}")
    is_kept = table.verdict.isin(["keep", "redundant"])
    is_clear = (table.lift > 3 * table.error) & (table.lift > CLEAR_LIFT)
    least = min(0.9, round(spearman.lift.loc["repeat"], 2))
    return [
        harness.report(
            "Spearman with the later lift", spearman.lift.gain_over_baseline, least=least
        ),
        harness.report("clear lifts turned down", (is_clear & ~is_kept).sum(), most=0),
        harness.report("ids of time kept", is_kept[log.ids_of_time].sum(), most=0),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    met = in_time_order("flights", real_logs.flights())
    met += in_time_order("assistments", real_logs.assistments())
    alone, added = {}, {}
    for name, (table, y) in data_sets().items():
        table, y = table.rename(columns=str), np.asarray(y, int)
        blocks = {column: one_hot(table[column]) for column in table}
        alone[name] = agreement(table, y, blocks, [])
        # The production model has every third column, and the others are the candidates.
        base = [blocks.pop(column) for column in table.columns[::3]]
        added[name] = agreement(table, y, blocks, base)
    for title, results in (("The feature alone", alone), ("Added to a logistic model", added)):
        frame = pd.DataFrame(results).T
        frame.loc["mean"] = frame.mean()
        print(f"{title}: Spearman correlation with the lift from retraining\n{frame.round(2)}\n")
    met += [
        harness.report("gain, alone", pd.DataFrame(alone).T.gain.mean(), least=0.95),
        harness.report(
            "gain_over_baseline", pd.DataFrame(added).T.gain_over_baseline.mean(), least=0.75
        ),
    ]
    sys.exit(not all(met))
