"""Replays the flights of 2013 through `nightly`, and counts true and false alerts and causes.

Some nights are first run with a planted fault, and then again on the true rows, which replaces
them. So every fault meets the stored days that the real year gave. It needs no Spark.
"""

import argparse
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from logsieve.state.day import LEAST_DAYS
from tests.bench import harness, real_logs
from tests.jobs.nightly.warehouse import nightly
from tests.sparkless import rows

INPUTS = ["carrier", "origin", "dest", "distance", "sched_dep_time"]
FEATURES = [*INPUTS, "tailnum", "dep_delay", "temp"]
WORDS = ["carrier", "origin", "dest", "tailnum"]
NUMBERS = [name for name in FEATURES if name not in WORDS]


class Year:
    """Every flight, cancelled ones too, scored by a model that was trained on the other weeks."""

    def __init__(self):
        weather = pd.read_csv(real_logs.flights_file("weather.csv"), parse_dates=["time_hour"])
        weather = weather[["origin", "time_hour", "temp"]].drop_duplicates(["origin", "time_hour"])
        log = real_logs.raw_flights().merge(weather, "left", ["origin", "time_hour"])
        dates = pd.to_datetime(log[["year", "month", "day"]])
        log = log[["late", *FEATURES]].astype({"distance": float, "sched_dep_time": float})
        self.types = {n: pd.CategoricalDtype(log[n].unique()) for n in INPUTS if n in WORDS}
        half = dates.dt.isocalendar().week.to_numpy(int) % 2
        options = {"objective": "binary", "verbose": -1, "num_threads": 1}
        self.models = []
        for own in (0, 1):
            others = log[(half != own) & log.late.notna()]
            data = lightgbm.Dataset(others[INPUTS].astype(self.types), others.late)
            self.models.append(lightgbm.train(options, data, 40))
        self.days = {str(date.date()): own for date, own in log.groupby(dates)}

    def scored(self, date, day):
        known = {n: day[n].where(day[n].isin(kind.categories)) for n, kind in self.types.items()}
        model = self.models[pd.Timestamp(date).isocalendar().week % 2]
        return day.assign(score=model.predict(day[INPUTS].assign(**known).astype(self.types)))

    def ordinary(self):
        """The days without a storm, a holiday or a gap in the weather table, by the rows alone."""
        days = pd.DataFrame(
            {
                date: (len(day), day.late.isna().mean(), day.late.mean(), day.temp.isna().mean())
                for date, day in self.days.items()
            },
            ["flights", "cancelled", "late", "no_weather"],
        ).T
        usual = days.flights.groupby(pd.to_datetime(days.index).day_of_week).transform("median")
        is_calm = (days.cancelled < 0.1) & (days.late <= days.late.quantile(0.85))
        return set(days.index[is_calm & (days.flights > 0.85 * usual) & (days.no_weather < 0.1)])


def half(rng, values):
    return values.mask(rng.random(len(values)) < 0.5)


def shuffled(rng, values):
    return rng.permutation(values)


# For each fault, the alert that names its cause, the columns that it may hit, and what it does.
FAULTS = {
    "half of the rows are lost": (
        "volume",
        [None],
        lambda rng, day: day.sample(frac=0.5, random_state=rng),
    ),
    "every row comes twice": ("volume", [None], lambda _, day: pd.concat([day, day])),
    "half of the labels are missing": ("missing_labels", ["late"], half),
    "every label is 0": ("label_rate", ["late"], lambda _, values: values * 0),
    "a column is half null": ("coverage", FEATURES, half),
    "a category is spelled anew": (
        "unseen_levels",
        WORDS[:3],
        lambda _, values: values.str.lower(),
    ),
    "a category is a constant": ("psi", WORDS[:3], lambda _, values: values.iloc[0]),
    "a number changes its unit": ("psi", NUMBERS, lambda _, values: values * 60),
    "a join shuffles a telling column": ("gain", ["sched_dep_time", "dep_delay"], shuffled),
    "half of the scores are missing": ("coverage", ["score"], half),
    "the scores are shuffled": ("model_metric", ["score"], shuffled),
    "the scores are halved": ("model_metric", ["score"], lambda _, values: values / 2),
}


def planted(fault, rng, year, date):
    """Return the day with the fault, and the alert that names its cause: its kind and subject."""
    kind, columns, change = FAULTS[fault]
    column, day = rng.choice(columns), year.scored(date, year.days[date])
    day = day.assign(**{column: change(rng, day[column])}) if column else change(rng, day)
    subject = None if column == "late" else column
    return year.scored(date, day) if column in INPUTS else day, (kind, subject)


def replay(out, seed, step, last):
    """Yield each night's date, whether it is ordinary, its fault, its true cause and its alerts."""
    year, rng, faults = Year(), np.random.default_rng(seed), cycle(FAULTS)
    ordinary = year.ordinary()

    def night(date, day):
        days = {date: pa.Table.from_pandas(day.assign(dt=date), preserve_index=False)}
        result = nightly(days, out, label="late", score="score", window=2, sample_rows=0, keep=35)
        return rows(result, "alerts")

    for number, date in enumerate(list(year.days)[:last]):
        if number >= LEAST_DAYS and date in ordinary and number % step == seed % step:
            day, cause = planted(fault := next(faults), rng, year, date)
            yield date, True, fault, cause, night(date, day)
        alerts = night(date, year.scored(date, year.days[date]))
        if number >= LEAST_DAYS:
            yield date, date in ordinary, None, None, alerts


def scored(nights, is_verbose=False):
    """A fault counts as found only if it raises an alert that the true day does not."""

    def named(alerts):
        # Either kind of alert rightly names a number that changed its unit.
        return [
            (alert["alert"].replace("scale", "psi"), alert["feature"] or alert["model"])
            for alert in alerts
        ]

    true = {date: alerts for date, _, fault, _, alerts in nights if not fault}
    found = pd.DataFrame(
        {
            "fault": fault,
            "planted": 1,
            "alerted": bool(new := set(named(alerts)) - set(named(true[date]))),
            "cause named": cause in new,
            "false causes": len(new - {cause}),
        }
        for date, _, fault, cause, alerts in nights
        if fault
    )
    print(found.groupby("fault", sort=False).sum().to_string(), "\n")
    real = [(is_ordinary, bool(alerts)) for _, is_ordinary, f, _, alerts in nights if not f]
    calm, others = ([alerted for own, alerted in real if own == kind] for kind in (True, False))
    for date, is_ordinary, fault, _, alerts in nights if is_verbose else ():
        for alert in () if fault else alerts:
            print(date, "ordinary" if is_ordinary else "unusual ", alert["why"], alert["symptoms"])
    print(f"  {sum(others)} of the {len(others)} other days alert")
    return [
        harness.report(f"of {len(calm)} ordinary nights, alert", np.mean(calm), most=0.05),
        harness.report(f"of {len(found)} planted faults, alert", found.alerted.mean(), least=0.9),
        harness.report(
            "of those that alert, name the cause",
            found[found.alerted]["cause named"].mean(),
            least=0.9,
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the rules were tuned with 0")
    parser.add_argument("--step", type=int, default=2, help="the days between two faults")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--verbose", action="store_true", help="print the true days' alerts")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        replayed = list(replay(Path(folder), given.seed, given.step, given.days))
    sys.exit(not all(scored(replayed, given.verbose)))
