"""A simulated click log by day, and `nightly` over it with real tasks and files but no Spark."""

from datetime import date, timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import logsieve
from logsieve.computed.preparing import open_log
from logsieve.jobs import run
from tests import sparkless


def day(number):
    return str(date(2024, 2, 27) + timedelta(number))


def clicks(number, rows=3_000, seed=0):
    """Healthy, and restless as real logs are: volume, rate, mix and the ads on offer all move."""
    lasting, rng = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2, number])
    rows = int(rows * rng.lognormal(0, 0.08) * (0.8 if number % 7 > 4 else 1))

    def category(levels, effect, churn=0.0, restless=0.15):
        weights = rng.lognormal(0, restless, levels) / np.arange(1, levels + 1)
        level = rng.choice(levels, rows, p=weights / weights.sum())
        born = ((number + lasting.random(levels) / churn) * churn).astype(int) if churn else 0
        level = (np.arange(levels) + levels * born)[level]
        return level, np.random.default_rng([seed, levels]).normal(0, effect, levels * 50)[level]

    (site, by_site), (ad, by_ad) = category(12, 0.6), category(60, 0.4, churn=0.3, restless=0.7)
    (user, by_user), (slot, by_slot) = category(5_000, 0.3), category(4, 0.4)
    price = rng.lognormal(1 + rng.normal(0, 0.05), 0.6, rows)
    age = rng.normal(35 + rng.normal(0, 0.5), 10, rows).round()
    logit = -1.3 + rng.normal(0, 0.04) + by_site + by_ad + by_user + by_slot - np.log(price / 3)
    return pa.table(
        {
            "click": (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(np.int64),
            "site": [f"s{one}" for one in site],
            "ad": ad,
            "user": [f"u{one}" for one in user],
            "slot": slot,
            "price": price,
            "age": pa.array(age, mask=rng.random(rows) < rng.normal(0.2, 0.01)),
            "luck": rng.random(rows),
            "old": 1 / (1 + np.exp(-(logit + rng.normal(0, 0.8, rows)))),
            "new": 1 / (1 + np.exp(-(logit + rng.normal(0, 0.3, rows)))),
        }
    )


def with_column(table, name, values):
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | {name: values})


def all_days(days):
    """One log with the column dt, for a rescan."""
    return pa.concat_tables(
        with_column(table, "dt", [date.fromisoformat(when)] * len(table))
        for when, table in days.items()
    )


def write_partitions(days, folder):
    for when, table in days.items():
        (folder / f"dt={when}").mkdir(parents=True, exist_ok=True)
        pq.write_table(table, folder / f"dt={when}" / "part-0.parquet")


def read_states(_spark, files, _columns):
    tables = (pq.ParquetFile(file.removeprefix("file://")).read() for file in files)
    return sparkless.Frame(pa.concat_tables(tables, promote_options="permissive"))


def synced(descriptor):
    """Stands in for `os.fsync`, so that simulated nights do not wait for the disk."""


def nightly(days, out, dates=None, label="click", parts=1, named=None, **options):
    """`days` maps a date to its table. By default all are read. INPUT is `named`, or a frame."""

    def open_day(_spark, _data, settings, when):
        table = days.get(str(when))
        timeless = settings.model_copy(update={"time": "none"})
        return table and open_log(None, sparkless.Frame(table), timeless)

    dates = dates or f"{min(days)}..{max(days)}"
    with (
        sparkless.scanning(parts),
        mock.patch("logsieve.jobs.nightly.main.open_day", open_day),
        mock.patch.multiple(
            "logsieve.jobs.nightly.state_files",
            scan=run.scan,
            _read=read_states,
            shard_count=lambda *_: parts,
        ),
        mock.patch("logsieve.jobs.nightly.main.start_spark", return_value=None),
        mock.patch("logsieve.jobs.run.start_spark", return_value=None),
        mock.patch("os.fsync", synced),
    ):
        data = named or sparkless.Frame(None)
        return logsieve.nightly(data, label, date=dates, date_column="dt", out=out, **options)


def written(out, table):
    """Every date's rows, as a reader of the directory gets them."""
    return pq.read_table(out / table).to_pylist()


def assert_same_rows(result, other, tables, ignoring=()):
    """In the columns that `other` has."""
    wanted = {name: other.tables[name] for name in tables}
    own = {name: result.tables[name].select(table.column_names) for name, table in wanted.items()}
    assert all(len(table) for table in wanted.values())
    sparkless.assert_same_tables(logsieve.Result(own), logsieve.Result(wanted), ignoring)
