"""`discover` against hand-made features and OpenFE, on later rows that it never saw.

It searches the first 70% of each log. `transform` then makes its features for all rows, and
LightGBM is trained on those 70% and tested on the rest. The hand-made features use none of the
product.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, permutations
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import logsieve
from tests.bench import harness, real_logs
from tests.bench.decisions import data_sets
from tests.conftest import DATA
from tests.jobs.discover.planted import DAY, HOUR, PLANTED, Past, clicks

EARLIER = 0.7
# OpenFE needs an older scikit-learn, so it runs in a Python of its own.
OPENFE = """
import sys, time, pandas as pd, openfe
earlier, later = pd.read_parquet("earlier"), pd.read_parquet("later")
y, words = earlier.pop("y").to_frame(), list(earlier.select_dtypes(exclude="number"))
# It fails on a missing word.
earlier, later = (rows.fillna(dict.fromkeys(words, "")) for rows in (earlier, later))
start = time.perf_counter()
found = openfe.OpenFE().fit(earlier, y, categorical_features=words, n_jobs=2, verbose=False)
open("seconds", "w").write(str(time.perf_counter() - start))
both = pd.concat(openfe.transform(earlier, later, found[:30], n_jobs=2)).filter(like="autoFE")
both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), str)).to_parquet("made")
"""


@dataclass
class Task:
    """`rows` are in time order, or shuffled if they have no time."""

    rows: pd.DataFrame
    label: str
    in_use: list
    options: dict
    by_hand: dict = field(default_factory=dict)
    # The lift to reach, in %. By default it is that of the hand-made features.
    target: float = 0

    @property
    def earlier(self):
        return int(len(self.rows) * EARLIER)

    def lift(self, added):
        """The share of the later loss that these features remove, and its standard error, in %."""
        saved = 100 * (self.without - self.losses(added)) / self.without.mean()
        return saved.mean(), saved.std() / len(saved) ** 0.5

    @cached_property
    def without(self):
        return self.losses({})

    def losses(self, added):
        """Each later row's log loss, as a mean of three seeds. The last earlier rows stop trees."""
        x = pd.concat([self.rows[self.in_use], pd.DataFrame(added, self.rows.index)], axis=1)
        words = {*x.select_dtypes(exclude="number"), *self.options.get("categorical", [])}
        x = x.astype(dict.fromkeys(words, "category")).set_axis(range(x.shape[1]), axis=1)
        y, end, losses = self.rows[self.label], self.earlier, []
        for seed in range(3):
            options = {"objective": "binary", "verbose": -1, "seed": seed, "feature_fraction": 0.8}
            rows = lightgbm.Dataset(x[:end], y[:end]).construct()
            first, last = map(rows.subset, np.split(np.arange(end), [int(0.85 * end)]))
            stopped = lightgbm.train(options | {"early_stopping_round": 20}, first, 500, [last])
            model = lightgbm.train(options, rows, stopped.best_iteration)
            p = model.predict(x[end:])
            losses.append(-np.log(np.where(y[end:], p, 1 - p)))
        return np.mean(losses, axis=0)


def histories(rows, keys, label, now, known, spans):
    """Each key's and each pair's rows and rate by window, its last labels and its gap."""
    made, prior = {}, label[: len(rows) // 2].mean()
    for key in [*combinations(keys, 1), *combinations(keys, 2)]:
        past, name = Past(rows[list(key)], now, known), "_".join(key)
        for span in (*spans, None):
            made[f"{name} rows {span}"] = count = past.rows(seconds=span)
            made[f"{name} rate {span}"] = (past.sum(label, seconds=span) + 5 * prior) / (count + 5)
        made |= {f"{name} last {count}": past.mean(label, last=count) for count in (1, 3, 10)}
        made[f"{name} gap"] = Past(rows[list(key)], now).gap()
    for key, other in permutations(keys, 2):
        past, error = Past(rows[key], now, known), label - made[f"{other} rate None"]
        made |= {f"{key} - {other} {n}": past.mean(error, last=n) for n in (10, None)}
    return made


def seconds_of(times):
    return (times - times.min()).dt.total_seconds().to_numpy()


def assistments():
    rows = pd.read_csv(DATA / "assistments" / "assistments17_test.tsv", sep="\t")
    rows = rows.sort_values("timestamp", kind="stable", ignore_index=True)
    keys, now = ["user_id", "item_id", "skill_id"], rows.timestamp
    made = histories(rows, keys, rows.correct, now, now, (HOUR, DAY, 7 * DAY))
    return Task(rows, "correct", keys, {"label_delay": "0s", "categorical": keys}, made, 11.9)


def flights():
    rows = real_logs.raw_flights().dropna(subset="late")
    rows = rows.assign(ts=rows.time_hour + pd.to_timedelta(rows.minute, "min"))
    rows = rows.sort_values("ts", kind="stable", ignore_index=True)
    # The label is known on arrival. Taxiing takes about half an hour.
    lag = 60 * (rows.dep_delay + rows.air_time + 30)
    rows = rows.assign(known=rows.ts + pd.to_timedelta(lag, "s"), late=rows.late.astype(int))
    weather = pd.read_csv(real_logs.flights_file("weather.csv"), parse_dates=["time_hour"])
    weather = weather[["origin", "time_hour", *real_logs.WEATHER]]
    weather = weather.drop_duplicates(["origin", "time_hour"]).sort_values("time_hour")
    joined = pd.merge_asof(rows[["ts", "origin"]], weather, None, "ts", "time_hour", by="origin")
    now, keys = seconds_of(rows.ts), ["carrier", "origin", "dest"]
    made = histories(rows, keys, rows.late, now, now + lag, (3 * HOUR, DAY))
    made |= {name: joined[name] for name in real_logs.WEATHER}
    options = {"time": "ts", "label_time": "known"}
    options["join"] = {"input": weather, "key": "origin", "asof": "time_hour"}
    rows = rows[["ts", "known", "late", *real_logs.SCHEDULE]]
    return Task(rows, "late", real_logs.SCHEDULE, options, made, target=12)


def retail():
    """Will the customer buy this product again within 30 days? A third of the customers."""
    rows = pd.read_parquet(next((DATA / "online-retail").glob("*.parquet")))
    rows = rows[(rows.CustomerID % 3 == 0) & (rows.Quantity > 0)]
    keys = ["CustomerID", "StockCode"]
    rows = rows.drop_duplicates([*keys, "InvoiceDate"]).astype({"CustomerID": int})
    rows = rows.sort_values("InvoiceDate", kind="stable", ignore_index=True)
    wait = rows.groupby(keys).InvoiceDate.shift(-1) - rows.InvoiceDate
    rows["again"] = (wait <= pd.Timedelta(days=30)).astype(int)
    rows = rows[rows.InvoiceDate < rows.InvoiceDate.max() - pd.Timedelta(days=30)]
    in_use, now = [*keys, "Country", "Quantity", "UnitPrice"], seconds_of(rows.InvoiceDate)
    made = histories(rows, keys, rows.again, now, now + 30 * DAY, (30 * DAY, 90 * DAY))
    for key in (keys, keys[:1], keys[1:]):
        past = Past(rows[key], now)
        made |= {f"{key} lines {days}": past.rows(seconds=days * DAY) for days in (7, 30, 365)}
        made[f"{key} quantity"] = rows.Quantity / past.mean(rows.Quantity)
    options = {"label_delay": "30d", "categorical": keys}
    return Task(rows[["InvoiceDate", "again", *in_use]], "again", in_use, options, made)


def planted(rows=100_000, seed=0):
    rows = clicks(rows, seed, idle=8)
    now, in_use = seconds_of(rows.ts), list(rows.columns.drop(["ts", "click"]))
    made = histories(rows, ["user_id", "item", "genre"], rows.click, now, now, (HOUR, DAY))
    made["price"] = rows.price / Past(rows.user_id, now).mean(rows.price)
    return Task(rows, "click", in_use, {"label_delay": "0s"}, made)


def without_time(name, seed):
    rows, y = data_sets()[name]
    rows = rows.drop(columns="duration", errors="ignore")  # It is known only after the call.
    rows = rows.rename(columns=lambda column: f"f{column}".replace(".", "_"))
    shuffled = rows.assign(y=y.astype(int)).sample(frac=1, random_state=seed, ignore_index=True)
    return Task(shuffled, "y", list(rows), {"time": "none"})


def discovered(task, folder):
    """Return the table `discovered`, the features of all rows, and the seconds of the search."""
    rows, start = task.rows.assign(place=np.arange(len(task.rows))), time.perf_counter()
    earlier, whole, out = (Path(folder, name) for name in ("earlier.parquet", "all.parquet", "out"))
    rows[: task.earlier].to_parquet(earlier, coerce_timestamps="us")
    rows.to_parquet(whole, coerce_timestamps="us")
    found = logsieve.discover(earlier, task.label, exclude="place", out=out, **task.options)
    taken, names = time.perf_counter() - start, list(found.discovered.feature)
    if not names:
        return found.discovered, {}, taken
    join = {name: task.options[name] for name in {"join"} & task.options.keys()}
    fitted = logsieve.transform.fit(earlier, config=out / "transforms.yaml", **join)
    made = logsieve.transform.apply(whole, fitted=fitted, **join).select("place", *names).toPandas()
    return found.discovered, made.set_index("place").sort_index().set_axis(rows.index), taken


def by_openfe(earlier, y, later, python, folder):
    """Return its 30 best features for both sets of rows, and the seconds of its search."""
    earlier.assign(y=y).to_parquet(Path(folder, "earlier"))
    later.to_parquet(Path(folder, "later"))
    subprocess.run([python, "-c", OPENFE], cwd=folder, check=True, capture_output=True)
    made = pd.read_parquet(Path(folder, "made")).reset_index(drop=True)
    return made, float(Path(folder, "seconds").read_text())


def all_planted(found):
    caught = sum(found.feature.str.contains(own).any() for own in PLANTED.values())
    return harness.report("planted histories found", caught, least=len(PLANTED))


def compared(name, task):
    """Return whether each target is met, and whether the promised interval held."""
    met = []
    with tempfile.TemporaryDirectory() as folder:
        found, made, taken = discovered(task, folder)
        lift, error = task.lift(made)
        print(f"{name}: {len(found)} features in {taken:.0f} s lift by {lift:.2f}% ± {error:.2f}")
        if task.by_hand:
            by_hand = round(task.lift(task.by_hand)[0], 2)
            print(f"  {len(task.by_hand)} hand-made features lift by {by_hand}%")
            met.append(harness.report("lift, %", lift, least=task.target or by_hand))
    met += [all_planted(found)] if name == "planted" else []
    if found.empty:
        return met, []
    promised, low, high = 100 * found[["total_lift", "ci_low", "ci_high"]].iloc[-1]
    print(f"  it promised {promised:.2f}% ({low:.2f} to {high:.2f})")
    return met, [low <= lift <= high]


def against_openfe(name, openfe, shuffles):
    """One split of a small table says little, so the figures are means over some shuffles."""
    figures = []
    for seed in range(shuffles):
        task, theirs, seconds = without_time(name, seed), {}, 0
        x, y, end = task.rows[task.in_use], task.rows[task.label], task.earlier
        with tempfile.TemporaryDirectory() as folder:
            _, made, taken = discovered(task, folder)
            if openfe:
                theirs, seconds = by_openfe(x[:end], y, x[end:], openfe, folder)
        (lift, error), (least, their_error) = task.lift(made), task.lift(theirs)
        print(f"{name}, shuffle {seed}: {lift:.2f}% ± {error:.2f} in {taken:.0f} s")
        if openfe:
            print(f"  OpenFE: {least:.2f}% ± {their_error:.2f} in {seconds:.0f} s")
        figures.append([lift, taken, least, seconds])
    lift, taken, least, seconds = np.mean(figures, axis=0)
    if not openfe:
        return []
    return [
        harness.report("seconds, against OpenFE's", taken, most=round(seconds)),
        harness.report("lift, against OpenFE's, %", lift, least=round(least, 2)),
    ]


def shorter_logs(runs):
    """The first rows of the real logs, so that other times are tested, and small planted logs."""
    for name, shares in (
        ("assistments", (45, 60, 80)),
        ("retail", (45, 60, 80)),
        ("flights", (15, 30)),
    ):
        task = WITH_TIME[name]()
        for share in shares:
            rows = task.rows[: len(task.rows) * share // 100]
            yield f"the first {share}% of {name}", replace(task, rows=rows, by_hand={})
    for seed in range(1, runs // 5 + 1):
        yield f"planted, seed {seed}", replace(planted(10_000, seed), by_hand={})


def speed(openfe):
    """Both search 100,000 rows of three keys and a price. The first run warms the session."""
    rows, met = clicks(100_000, idle=0), []
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(path := Path(folder, "log.parquet"))
        clicks(3_000, 1).to_parquet(other := Path(folder, "other.parquet"))
        logsieve.discover(other, "click", label_delay="0s")
        taken = harness.seconds(lambda: logsieve.discover(path, "click", label_delay="0s"))
        harness.report_times({"discover on 100,000 rows": taken})
        if openfe:
            x = rows.drop(columns=["ts", "click"]).astype({"user_id": str})
            seconds = by_openfe(x, rows.click, x[:10], openfe, folder)[1]
            met.append(harness.report("seconds, against OpenFE's", taken, most=round(seconds)))
    return met


def shuffled_labels(runs):
    empty = []
    for seed in range(runs):
        rows = clicks(3_000, seed)
        rows["click"] = np.random.default_rng(seed).permutation(rows.click)
        empty.append(logsieve.discover(rows, "click", label_delay="0s", seed=seed).discovered.empty)
    return harness.report("empty lists for a shuffled label", np.mean(empty), least=0.95)


def scale(rows):
    with tempfile.TemporaryDirectory() as folder:
        path, parts = Path(folder), -(-rows // 4_000_000)
        for at in range(parts):  # Each has its own users, and the 20 days after the last one's.
            part = clicks(rows // parts, at, idle=20)
            part = part.assign(
                ts=part.ts + pd.Timedelta(days=20 * at), user_id=part.user_id + at * rows
            )
            part.to_parquet(path / f"{at}.parquet", row_group_size=250_000)
        del part
        logsieve.screen(path, "click")
        screen = harness.seconds(lambda: logsieve.screen(path, "click"))
        start = time.perf_counter()
        found = logsieve.discover(path, "click", label_delay="0s").discovered
    harness.report_times({"screen": screen, "discover": (taken := time.perf_counter() - start)})
    return [
        all_planted(found),
        harness.report(f"discover / screen on {rows:,} rows", taken / screen, most=15),
        harness.report("a worker's peak, MB", harness.worker_peak_megabytes(), most=1_500),
    ]


WITH_TIME = {task.__name__: task for task in (assistments, flights, retail, planted)}
WITHOUT_TIME = ("adult", "bank-marketing", "criteo")
PARTS = (*WITH_TIME, *WITHOUT_TIME, "intervals", "shuffled", "speed", "scale")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--openfe", metavar="PYTHON", help="a Python that has the package openfe")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--shuffles", type=int, default=3, help="of each table without a time")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    harness.start_spark()
    met, held = [], []
    for name in given.only:
        # With a time OpenFE reads later rows, so its lift would mean nothing.
        if name in WITH_TIME:
            own, covered = compared(name, WITH_TIME[name]())
            met, held = met + own, held + covered
        elif name in WITHOUT_TIME:
            met += against_openfe(name, given.openfe, given.shuffles)
    for name, task in shorter_logs(given.runs) if "intervals" in given.only else ():
        held += compared(name, task)[1]
    met += [harness.report("intervals that held", np.mean(held), least=0.9)] if held else []
    met += [shuffled_labels(given.runs)] if "shuffled" in given.only else []
    met += speed(given.openfe) if "speed" in given.only else []
    met += scale(given.rows) if "scale" in given.only else []
    sys.exit(not all(met))
