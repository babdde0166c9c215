"""Plants faults in public logs, and asks `diagnose` and sliceline for them. Then times it."""

import argparse
import sys
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from sliceline.slicefinder import Slicefinder

import logsieve
from tests.bench import harness, logs, real_logs
from tests.bench.decisions import data_sets
from tests.jobs.diagnose.test_diagnose import diagnose

FAULTS = ("null", "rescaled", "shuffled")
MODEL = {"n_estimators": 60, "num_leaves": 12, "min_data_per_group": 200, "cat_smooth": 50}
# A fault is clear if it raises the loss of its rows by this many standard errors.
CLEAR = 5


class Scored:
    """A log whose rows are each scored by a model that did not see them."""

    def __init__(self, log, y):
        self.log = log.set_axis([f"f{at}" for at in range(log.shape[1])], axis=1)
        self.y, self.fold = np.asarray(y, int), np.arange(len(log)) % 3
        texts = self.log.select_dtypes(exclude="number")
        self.types = {name: pd.CategoricalDtype(texts[name].dropna().unique()) for name in texts}
        x, model = (
            self.log.astype(self.types),
            partial(lightgbm.LGBMClassifier, verbose=-1, n_jobs=1),
        )
        trained = (self.fold != fold for fold in range(3))
        self.models = [model(**MODEL).fit(x[rows], self.y[rows]) for rows in trained]
        self.importance = self.models[0].booster_.feature_importance("gain")

    def scores(self, log):
        p, x = np.zeros(len(log)), log.astype(self.types)
        for fold, model in enumerate(self.models):
            p[self.fold == fold] = model.predict_proba(x[self.fold == fold])[:, 1]
        return p


def some_rows(rng, log):
    """The rows that meet one or two random conditions, if they are 2% to 30% of all."""
    while True:
        rows = np.ones(len(log), bool)
        for name in rng.choice(log.columns, rng.integers(1, 3), replace=False):
            column, value = log[name], log[name].iloc[rng.integers(len(log))]
            is_ordered = pd.api.types.is_numeric_dtype(column) and column.nunique() > 10
            rows &= (rng.choice([column.le, column.ge]) if is_ordered else column.eq)(
                value
            ).to_numpy()
        if 0.02 <= rows.mean() <= 0.3:
            return rows


def with_fault(rng, scored, fault, hit):
    log = scored.log.copy()
    suits = {"null": np.ones(log.shape[1], bool), "shuffled": log.columns.isin(list(scored.types))}
    chances = scored.importance * suits.get(fault, ~suits["shuffled"])
    if not chances.sum():
        return None
    name = rng.choice(log.columns, p=chances / chances.sum())
    changed = np.nan
    if fault == "rescaled":
        changed = log[name] * rng.choice([0.01, 100])
    elif fault == "shuffled":
        levels = log[name].dropna().unique()
        changed = log[name].map(dict(zip(levels, rng.permutation(levels), strict=True)))
    log[name] = (log[name] if name in scored.types else log[name].astype(float)).mask(hit, changed)
    return log, name


def by_sliceline(log, loss):
    """The rows of its top slice. It needs few levels, and takes no reference."""
    codes = {}
    for name, column in log.items():
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 10:
            column = pd.qcut(column, 10, labels=False, duplicates="drop")
        common = column.where(
            column.isin(column.value_counts().index[:20]) | column.isna(), "other"
        )
        codes[name] = pd.factorize(common.astype(str).fillna("null"))[0]
    x = pd.DataFrame(codes).to_numpy()
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=20, verbose=False).fit(x, loss)
    return finder.transform(x)[:, 0] > 0 if len(finder.top_slices_) else np.zeros(len(x), bool)


def rows_of(log, sql):
    """Evaluate a slice's SQL, which for these logs DuckDB reads as Spark does."""
    import duckdb

    met = duckdb.from_df(log).select(f"coalesce({sql}, false) as met".replace("\\'", "''"))
    return met.fetchnumpy()["met"]


def trial(rng, scored, fault):
    """Return whether each tool found the fault, and `diagnose` its input; None if it is faint."""
    inside, before = some_rows(rng, scored.log), rng.random(len(scored.y)) < 0.5
    if not (made := with_fault(rng, scored, fault, inside & ~before)):
        return None
    (log, name), y, hit = made, scored.y, inside[~before]
    p = scored.scores(log)
    loss = -np.log(np.where(y == 1, p, 1 - p))
    old, new = loss[inside & before], loss[inside & ~before]
    if new.mean() - old.mean() < CLEAR * (old.var() / len(old) + new.var() / len(new)) ** 0.5:
        return None

    def is_it(rows):
        return (rows & hit).sum() >= (rows | hit).sum() / 2

    slices = diagnose(log.assign(y=y, p=p, before=before), reference="before").slices
    ours = len(slices) > 0 and is_it(rows_of(log[~before], slices.slice[0]))
    theirs = is_it(by_sliceline(log[~before], loss[~before]))
    return ours, theirs, len(slices) > 0 and slices.cause_feature[0] == name


def faults(tries, seed):
    found, alarms = [], []
    for name, (log, y) in data_sets().items():
        if name == "planted":
            continue
        scored, rng = Scored(log, y), np.random.default_rng(seed)
        own = list(filter(None, (trial(rng, scored, FAULTS[at % 3]) for at in range(tries))))
        print(
            f"  {name}: {len(own)} clear faults; found, by sliceline, cause:", np.sum(own, axis=0)
        )
        healthy = scored.log.assign(y=scored.y, p=scored.scores(scored.log))
        for _ in range(tries // 4):
            before = rng.random(len(log)) < 0.5
            alarms.append(
                len(diagnose(healthy.assign(before=before), reference="before").slices) > 0
            )
        found += own
    ours, theirs, cause = np.mean(found, axis=0)
    print(f"  the cause is named in {cause:.0%} of {len(found)}")
    return [
        harness.report("the top slice is the fault", ours, least=0.9),
        harness.report("less the share that sliceline finds", ours - theirs, least=0),
        harness.report(f"of {len(alarms)} healthy runs, list a slice", np.mean(alarms), most=0.05),
    ]


def ordinary_days(step):
    """Judge every `step`-th day of the flights, but for the 15% on which most were late."""
    log = real_logs.with_logged_score(real_logs.flights()).rename(
        columns={"late": "y", "score": "p"}
    )
    day = log.ts.dt.tz_convert("America/New_York").dt.tz_localize(None).dt.normalize()
    log = log.drop(columns=["ts", *log.filter(like="past_rate")]).assign(dt=day)
    late, met = log.groupby("dt").y.mean(), []
    judged = [dt for dt in late.index[20::step] if late[dt] <= late.quantile(0.85)]
    for days in (3, 7):
        listed = []
        for dt in judged:
            rows = log[log.dt.between(dt - pd.Timedelta(days, "D"), dt)].reset_index(drop=True)
            found = diagnose(rows.assign(before=rows.dt < dt), reference="before", time="dt")
            listed.append(len(found.slices) > 0)
        name = f"of {len(judged)} ordinary days after {days} others, list a slice"
        met.append(harness.report(name, np.mean(listed), most=0.05))
    return met


def speed(rows, rounds):
    path = logs.cached("scored", rows, logs.scored_part)
    harness.start_spark()
    options = {"label": "click", "features": ["i*", "c?", "c??"]}
    contenders = {
        "screen": partial(logsieve.screen, path, **options),
        "diagnose": partial(logsieve.diagnose, path, score="score", reference="day < 5", **options),
    }
    times = harness.medians(contenders, rounds)
    harness.report_times(times)
    return harness.report("diagnose / screen", times["diagnose"] / times["screen"], most=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=120, help="faults to plant in each log")
    parser.add_argument("--seed", type=int, default=1, help="the search was tuned with 0")
    parser.add_argument("--step", type=int, default=6, help="between judged days; 0 for none")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    met = faults(given.tries, given.seed) if given.tries else []
    met += ordinary_days(given.step) if given.step else []
    sys.exit(not all([*met, not given.rounds or speed(given.rows, given.rounds)]))
