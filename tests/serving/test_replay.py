"""A server that replays a log gives exactly the columns that `apply` gives for it."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import logsieve
from logsieve import InputError
from logsieve.cli.main import main
from tests.bench import real_logs
from tests.serving.test_twins import WITHOUT_PACKAGES

STORED = Path(__file__).with_name("snapshot-1")
START, CUT = pd.Timestamp("2024-05-01", tz="UTC"), pd.Timestamp("2024-05-03", tz="UTC")
LATE = ["click", "clicked_at"]
OPTIONS = {
    "label": "click",
    "label_time": "clicked_at",
    "time": "ts",
    "history": [
        "user",
        "user,site",
        "*",
        "user of price",
        "user of site",
        "user of surprise",
        "part",
    ],
    "history_window": ["2h", "all", "last3", "decay5h"],
    "derive": [
        "part=if(hour(ts) < 12, 'am', 'pm')",
        "surprise=click - all_past_rate_2h",
        "dearer=price / user_past_price_mean_all > 1 or fee is null",
    ],
}
STEPS = [
    {"op": "bin", "columns": ["user_past_price_mean_decay5h", "fee"]},
    {"op": "ordinal", "columns": ["tier", "part"]},
]


def drawn(seed, count=500):
    """Four days in steps of 20 minutes, with new users on each. Some labels never arrive."""
    rng = np.random.default_rng(seed)

    def holed(values, dtype=None):
        return pd.Series(values, dtype=dtype).mask(rng.random(count) < 0.05)

    steps = np.sort(rng.integers(0, 288, count))
    ts = START + pd.to_timedelta(20 * steps, "min")
    wait = pd.to_timedelta(rng.choice([0, 20, 90, 600], count), "min")
    columns = {"id": range(count), "ts": ts, "clicked_at": holed(ts + wait)}
    columns |= {"user": holed(rng.integers(0, 3 + steps // 30), "Int64")}
    columns |= {"site": holed(rng.choice([*"abc"], count), object)}
    columns |= {
        "price": holed(rng.lognormal(0, 3, count)),
        "click": holed(rng.integers(0, 2, count), "Int64"),
    }
    return pd.DataFrame(columns)


def applied(log, fitted, **options):
    frame = logsieve.transform.apply(log, fitted, **options)
    return pd.DataFrame([row.asDict() for row in frame.orderBy("id").collect()])


def as_dicts(rows):
    return pa.Table.from_pandas(rows, preserve_index=False).to_pylist()


def assert_same(made, expected, names):
    made = pd.DataFrame(made).sort_values("id", ignore_index=True)
    expected = expected[expected.id.isin(made.id)].reset_index(drop=True)
    one, other = (
        rows[names].astype(object).where(rows[names].notna(), None) for rows in (made, expected)
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


@pytest.fixture(scope="module")
def served(spark, tmp_path_factory):
    """The log, its columns by `apply`, and a way to load the fit as it was at the cut."""
    folder, log = tmp_path_factory.mktemp("served"), drawn(0)
    fees = pd.DataFrame(
        {"site": [*"aab"], "since": ["2024-04-01", "2024-05-03 12:00", "2024-05-02"]}
    )
    fees.assign(fee=["1,5", "2", "3"], note="x").to_csv(folder / "fees.csv", sep=";", index=False)
    pd.DataFrame({"user": range(9), "tier": [*"xyz"] * 3}).to_parquet(folder / "users.parquet")
    log.to_parquet(folder / "log.parquet")
    # At the cut, the labels that have not arrived are unknown.
    earlier = log[log.ts < CUT].copy()
    earlier.loc[earlier.clicked_at >= CUT, LATE] = None
    earlier.to_parquet(folder / "earlier.parquet")
    joins = [f"{folder}/fees.csv on site asof since columns fee", f"{folder}/users.parquet on user"]
    fit = logsieve.transform.fit(
        folder / "log.parquet", STEPS, join=joins, out=folder / "fit", **OPTIONS
    )
    logsieve.transform.snapshot(folder / "earlier.parquet", fit, out=folder / "snapshot")
    loaded = logsieve.transform.load(folder / "fit", snapshot=folder / "snapshot")
    assert fit.columns == loaded.columns
    return (
        log,
        applied(folder / "log.parquet", fit),
        lambda: pickle.loads(pickle.dumps(loaded)),
        folder,
    )


@settings(max_examples=3)
@given(st.integers(0, 2**32))
def test_a_replay_with_labels_that_arrive_later(served, seed):
    log, expected, load, _ = served
    fit, rng, made = load(), np.random.default_rng(seed), []
    assert sorted(fit.inputs) == ["price", "site", "ts", "user"]
    happenings = []
    for row in as_dicts(log):
        bare = {name: value for name, value in row.items() if name not in LATE}
        is_told_twice = row["ts"] < CUT or rng.random() < 0.7
        if row["ts"] >= CUT:
            happenings.append((row["ts"], rng.random(), bare, bare if is_told_twice else row))
        if is_told_twice and row["clicked_at"] and row["clicked_at"] >= CUT:
            happenings.append((row["clicked_at"], 1 + rng.random(), None, row))
    for _, _, asked, event in sorted(happenings, key=lambda one: one[:2]):
        made += [fit.transform(asked)] if asked else []
        fit.observe(event)
    assert_same(made, expected, [name for name in fit.columns if name != "surprise"])


@pytest.mark.smoke
def test_whole_frames_and_threads(served):
    log, expected, load, _ = served
    later = log[(log.ts >= CUT) | (log.clicked_at >= CUT)]
    for convert in (lambda rows: rows, pa.Table.from_pandas):
        (fit := load()).observe(convert(later.sample(frac=1, random_state=0)))
        made = fit.transform(convert(log[log.ts >= CUT]))
        assert_same(
            made if isinstance(made, pd.DataFrame) else made.to_pandas(), expected, fit.columns
        )

    fit, rows = load(), as_dicts(later)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: (fit.observe(row), fit.transform(rows[-1])), rows))
    plain = [name for name in fit.columns if "surprise" not in name]
    assert_same(fit.transform(log[log.ts >= CUT]), expected, plain)


def test_mistakes(served):
    log, _, load, folder = served
    fit, [row] = load(), as_dicts(log.dropna()[-1:])
    before = fit.transform(row | {"ts": datetime(2024, 6, 1)})
    for call, change, message in (
        (fit.transform, {"ts": datetime(2024, 5, 1)}, "held only as totals"),
        (fit.transform, {"ts": "soon"}, "'soon', which is no time"),
        (fit.observe, {"ts": 1_714_900_000_000}, "which is no time"),
        (fit.observe, {"ts": datetime(2024, 5, 1)}, "held only as totals"),
        (fit.observe, {"clicked_at": ...}, "lack the column 'clicked_at'"),
        (fit.observe, {"click": ..., "price": ...}, "lack the column 'price'"),
        (logsieve.transform.load(folder / "fit").observe, {}, "no history to observe"),
    ):
        with pytest.raises(InputError, match=message):
            call({name: value for name, value in (row | change).items() if value is not ...})
    assert fit.transform(row | {"ts": datetime(2024, 6, 1)}) == before
    with pytest.raises(InputError, match="into a feature store"):
        logsieve.transform.load(folder / "fit", snapshot=folder / "snapshot", most_bytes=1_000)
    with pytest.raises(InputError, match="for a fit with other histories"):
        logsieve.transform.load(STORED / "fit", snapshot=folder / "snapshot")
    with pytest.raises(InputError, match="already exists"):
        logsieve.transform.snapshot(folder / "log.parquet", folder / "fit", out=folder / "snapshot")


def test_a_feature_store_gets_the_values_of_training(spark, tmp_path):
    """The log is text here, and the fit has no steps."""
    log = drawn(1).assign(ts=lambda log: log.ts.dt.tz_localize(None)).drop(columns="clicked_at")
    log.to_csv(path := tmp_path / "log.csv", index=False)
    flags = [
        "--label",
        "click",
        "--history",
        "user",
        "--history",
        "user of price",
        "--history",
        "*",
    ]
    flags += [
        "--label-delay",
        "1h",
        "--history-refresh",
        "1d",
        "--derive",
        "hour=hour(ts) + user % 2",
    ]
    flags += ["--derive", "odd=bit_count(bigint(id))", "--columns", "user_*,all_past_rate_1d,hour"]
    fitted, out = str(tmp_path / "fit"), str(tmp_path / "snapshot")
    assert main(["transform", "fit", str(path), *flags, "--out", fitted]) == 0
    earlier = ["--where", "date(ts) < '2024-05-03'"]
    assert (
        main(["transform", "snapshot", str(path), "--fitted", fitted, *earlier, "--out", out]) == 0
    )
    [warning] = json.loads(Path(fitted, "transforms.json").read_text())["record"]["warnings"][:1]
    assert "A server cannot compute 'odd', as only Spark can compute bit_count" in warning

    expected, fit = applied(path, fitted), logsieve.transform.load(fitted, snapshot=out)
    assert list(expected.columns[6:]) == [name for name in expected.columns if name in fit.columns]
    current = pq.read_table(f"{out}/current/user").to_pandas().astype({"user": int})
    assert set(current.as_of.dt.tz_localize(None)) == {pd.Timestamp("2024-05-03")}
    today = log[log.ts.dt.day == 3]
    names = [name for name in fit.columns if name.startswith("user_")]
    assert_same(today.merge(current, on="user"), expected, names)
    assert_same([fit.transform(row) for row in as_dicts(today)], expected, fit.columns)


def test_format_1_of_a_snapshot_gives_its_values_without_pyspark():
    """`snapshot-1` must never be written again: a new format gets a new directory."""
    code = WITHOUT_PACKAGES.replace("argv[1]", "argv[1], snapshot=sys.argv[2]") + (
        "for line in open(sys.argv[3]):\n"
        "    row = json.loads(line)\n"
        "    print(json.dumps(fit.transform(row)))\n"
        "    fit.observe(row)\n"
    )
    paths = [STORED / name for name in ("fit", "snapshot", "rows.jsonl")]
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    expected = (STORED / "columns.jsonl").read_text().splitlines()
    assert len(done.stdout.splitlines()) == len(expected), done.stderr
    for line, other in zip(done.stdout.splitlines(), expected, strict=True):
        made = json.loads(line)
        assert {name: made[name] for name in json.loads(other)} == pytest.approx(json.loads(other))


@pytest.mark.slow
def test_a_replay_of_the_flights(spark, tmp_path):
    rows = real_logs.timed_flights().query("month <= 2 and day <= 12")
    rows.to_parquet(tmp_path / "flights.parquet")
    options = {"label": "late", "time": "ts", "label_time": "arrived_at", "out": tmp_path / "fit"}
    options |= {"history": ["carrier", "tailnum", "*", "origin of dep_delay known departed_at"]}
    weather = real_logs.flights_file("weather.csv")
    options["join"] = f"{weather} on origin asof time_hour columns visib,temp"
    fitted = logsieve.transform.fit(
        tmp_path / "flights.parquet", history_window="3h,1d,last10", **options
    )
    cut = "2013-02-08 12:00:00Z"
    logsieve.transform.snapshot(
        tmp_path / "flights.parquet", fitted, where=f"ts < '{cut}'", out=tmp_path / "s"
    )
    fit, made = logsieve.transform.load(tmp_path / "fit", snapshot=tmp_path / "s"), []
    for row in as_dicts(rows[rows.ts >= pd.Timestamp(cut)]):
        made.append(fit.transform(row))
        fit.observe(row)
    assert len(made) > 4_000
    assert_same(made, applied(tmp_path / "flights.parquet", fitted), fit.columns)
