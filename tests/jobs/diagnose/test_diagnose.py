"""`diagnose` on logs with planted faults, and against its definitions in pandas."""

import re
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F
from pytest import approx
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

import logsieve
from logsieve.columns.spec import Column
from logsieve.jobs.diagnose.outcome import diagnosis_tables
from logsieve.jobs.diagnose.search import Conditions
from logsieve.jobs.diagnose.wording import condition_sql
from tests import sparkless
from tests.sparkless import rows

COUNTRIES = np.array(["US", "DE", "FR", "it's"])


def diagnose(log, parts=1, shards=1, **options):
    """Run it without Spark. `reference` names a column of true and false."""

    def with_condition(opened, name, flag):
        return opened, Column(flag, opened.find(name, flag).slot, "boolean")

    label = None if "clicks" in options else "y"
    with mock.patch("logsieve.jobs.diagnose.main.with_condition", with_condition):
        job = partial(logsieve.diagnose, **{"score": "p"} | options)
        return sparkless.run(job, pa.Table.from_pandas(log), label, parts=parts, shards=shards)


def predicted(log):
    by_country = log.country.map(dict(zip(COUNTRIES, [0, 1.5, -0.5, 0.3], strict=True)))
    return expit(-2 + 1.2 * log.x.fillna(0).clip(-5, 5) + by_country + 0.3 * (log.device == "ios"))


def healthy(seed=0, n=20_000, german=0.25):
    """The first half is the reference. In the second, the share `german` is from Germany."""
    rng, before = np.random.default_rng(seed), np.arange(n) < n // 2
    is_german = rng.random(n) < np.where(before, 0.25, german)
    log = pd.DataFrame({"x": rng.normal(size=n), "age": rng.integers(18, 80, n), "row": range(n)})
    log["country"] = np.where(is_german, "DE", rng.choice(COUNTRIES[[0, 2, 3]], n))
    log["device"] = rng.choice(["ios", "android", "web"], n)
    log["site"] = np.char.add("s", rng.zipf(1.5, n).astype(str))
    log["before"], log["p"] = before, predicted(log)
    return log.assign(y=(rng.random(n) < log.p).astype(int))


def losses(log, score="p"):
    return -np.log(np.where(log.y == 1, log[score], 1 - log[score]))


def broken(how, where="device == 'ios' and country == 'DE'", **options):
    log = healthy(**options)
    hit = log.eval(where) & ~log.before
    changed = {"null": np.nan, "rescaled": log.x * 100, "shuffled": log.x[::-1].to_numpy()}[how]
    log["x"] = log.x.mask(hit, changed)
    return log.assign(p=predicted(log)), hit


IOS_DE = "country = 'DE' AND device = 'ios'"


@pytest.mark.parametrize(
    ("how", "slices", "why"),
    [
        ("shuffled", [IOS_DE], "x no longer bears on the label"),
        ("rescaled", [IOS_DE], "x looks rescaled about"),
        ("null", [IOS_DE, "x IS NULL"], "x is null in 100% of these rows, against 0% before"),
    ],
)
def test_a_fault_is_the_one_slice_and_its_input_the_cause(how, slices, why):
    log, hit = broken(how)
    [found] = rows(diagnose(log, reference="before", parts=3, shards=2), "slices")
    assert (found["slice"] in slices, found["rows"]) == (True, hit.sum()), found
    assert found["cause_feature"] == "x"
    assert why in found["why"]


def test_the_excess_over_a_reference_follows_its_definition():
    log, hit = broken("shuffled")
    log["w"] = np.random.default_rng(0).uniform(0.5, 2, len(log))
    result = diagnose(log, reference="before", weight="w")
    [found], [whole] = rows(result, "slices"), rows(result, "diagnosis")

    def excess(own):
        old, new = own[own.before], own[~own.before]
        return new.w @ (losses(new) - np.average(losses(old), weights=old.w))

    inside = log.query("device == 'ios' and country == 'DE'")
    assert (found["excess"], whole["excess"]) == approx((excess(inside), excess(log)))
    assert found["share"] == approx(excess(inside) / excess(log))
    assert whole["mix"] == approx(excess(log) - excess(inside))
    assert 0 < found["ci_low"] < found["excess"] < found["ci_high"]
    assert result.runs.scans[0] == 2
    assert f"{hit.sum():,} rows; excess" in repr(result)


def test_a_challenger_that_wins_overall_and_loses_in_a_slice():
    log = healthy()
    inside = (log.age < 30) & (log.device == "web")
    log = log.assign(
        old=expit(0.7 * logit(log.p) - 0.3), p=log.p.mask(inside, expit(logit(log.p) + 1))
    )
    [found] = rows(diagnose(log, baseline="old"), "slices")
    own = log.query(found["slice"].replace(" = ", " == ").replace("AND", "and"))
    assert len(own.index.symmetric_difference(log.index[inside])) < 0.2 * inside.sum()
    assert found["excess"] == approx((losses(own) - losses(own, "old")).sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_challenger_s_slice_leaves_out_the_rows_on_which_it_agrees(seed):
    log = healthy(seed)
    old, new = logit(log.p.to_numpy()) + np.random.default_rng(seed).normal(0, 0.2, (2, len(log)))
    log = log.assign(old=expit(old), p=expit(new + log.eval("country == 'DE' and device == 'ios'")))
    assert diagnose(log, baseline="old").slices.slice.tolist() == [IOS_DE]


@pytest.mark.parametrize("shift", [-1.5, 1])
def test_miscalibration_is_what_one_more_intercept_removes(shift):
    log = healthy()
    inside = (log.country == "DE") & (log.device == "ios")
    log["p"] = expit(logit(log.p) + shift * inside)
    [found] = rows(diagnose(log), "slices")
    own = log[inside]
    best = minimize_scalar(lambda b: losses(own.assign(p=expit(logit(own.p) + b))).sum())
    assert (found["slice"], found["cause_feature"]) == (IOS_DE, None)
    assert found["excess"] == approx(losses(own).sum() - best.fun, rel=2e-3)


def test_a_continuous_label_and_two_faults():
    log = healthy()
    first, second = log.country == "it's", (log.age >= 70) & (log.country != "it's")
    noise = np.random.default_rng(1).normal(size=len(log))
    found = rows(diagnose(log.assign(p=log.x, y=log.x + noise + first - second / 2)), "slices")
    assert found[0]["slice"] == r"country = 'it\'s'"
    assert found[0]["excess"] == approx(first.sum() * (noise[first].mean() + 1) ** 2)
    assert [row["slice"][:8] for row in found[1:]] in (["age >= 6"], ["age >= 7"])


def test_a_shift_in_the_mix_is_no_slice_and_hides_none():
    result = diagnose(healthy(german=0.7), reference="before")
    [whole] = rows(result, "diagnosis")
    assert not rows(result, "slices")
    assert (whole["mix_feature"], whole["mix"]) == ("country", whole["excess"])
    assert whole["ci_low"] > 0
    log, _ = broken("shuffled", "device == 'web' and country == 'US'", german=0.5, n=80_000)
    [found] = rows(diagnose(log, reference="before"), "slices")
    assert (found["slice"], found["cause_feature"]) == ("country = 'US' AND device = 'web'", "x")


@pytest.mark.parametrize("seed", range(3))
def test_a_flipped_input_is_found_by_its_traffic_and_not_by_its_own_values(seed):
    log = healthy(seed, n=40_000)
    log["x"] = log.x.mask((log.country == "FR") & ~log.before, -log.x)
    [found] = rows(diagnose(log.assign(p=predicted(log)), reference="before"), "slices")
    assert (found["slice"], found["cause_feature"]) == ("country = 'FR'", "x")


def test_an_input_that_leaves_its_range_is_found_though_those_rows_were_the_easy_ones():
    """Against all of the reference, the rows with the strange values still look good."""
    log = healthy(n=40_000)
    log["x"] += 10
    log["x"] = log.x.mask((log.country == "FR") & ~log.before, log.x / 100)
    log["p"] = predicted(log.assign(x=(log.x - 10).clip(-1.2, None)))
    [found] = rows(diagnose(log, reference="before"), "slices")
    assert (found["slice"], found["cause_feature"]) == ("country = 'FR'", "x")


def test_a_fault_in_every_row_is_the_slice_true():
    [found] = rows(diagnose(broken("rescaled", "age > 0")[0], reference="before"), "slices")
    assert found["cause_feature"] == "x"
    assert (found["slice"], found["share"]) == ("true", 1)


def test_a_single_condition_too_faint_for_the_sample_is_found_on_all_rows():
    log, _ = broken("shuffled", "site == 's3'", n=100_000)
    assert diagnose(log, reference="before", sample_rows=200).slices.slice[0] == "site = 's3'"


@pytest.mark.slow
@pytest.mark.parametrize("against", [{"reference": "before"}, {"baseline": "q"}, {}], ids=str)
def test_healthy_logs_rarely_list_a_slice(against):
    def is_listed(seed):
        log = healthy(seed, 6_000)
        noise = np.random.default_rng([seed, 1]).normal(0, 0.3, (2, len(log)))
        if "baseline" in against:
            log = log.assign(q=expit(logit(log.p) + noise[0]), p=expit(logit(log.p) + noise[1]))
        return len(diagnose(log, seed=seed, **against).slices) > 0

    assert sum(map(is_listed, range(100))) <= 5


def test_one_heavy_unit_is_no_slice():
    log = healthy()
    log["user"] = np.where(log.site == "s2", -1, log.row // 4)
    log["p"] = expit(logit(log.p) + (log.user == -1))
    assert diagnose(log, exclude="user").slices.slice.tolist() == ["site = 's2'"]
    assert diagnose(log, unit="user").slices.empty


def test_rows_without_a_unit_are_not_one_heavy_unit():
    log = healthy()
    log["user"] = np.where(log.site == "s2", np.nan, log.row // 4)
    log["p"] = expit(logit(log.p) + log.user.isna())
    assert diagnose(log, unit="user").slices.slice.tolist() == ["site = 's2'"]


@pytest.mark.parametrize("against", [{"reference": "before"}, {}], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_copies_make_no_slice(seed, against):
    log = healthy(seed, 3_000).drop(columns="row")
    copied = pd.concat([log] * 4, ignore_index=True)
    result = diagnose(copied, parts=3, shards=2, **against)
    assert result.slices.empty
    assert (result.runs.copies[0], result.runs.scans[0]) == (0.75, 2)


def test_copies_hide_no_slice_and_narrow_no_interval():
    log = broken("shuffled")[0].drop(columns="row")
    [once] = rows(diagnose(log, reference="before"), "slices")
    [twice] = rows(diagnose(pd.concat([log, log], ignore_index=True), reference="before"), "slices")
    assert twice["slice"] == once["slice"]
    for name in ("excess", "ci_low", "ci_high"):
        assert twice[name] == approx(2 * once[name], rel=0.03)


def by_day(log, days=8, sway=0.0, seed=0):
    """The last day is judged. With `sway`, each day moves each country's and device's logit."""
    rng, day = np.random.default_rng([seed, 2]), log.row * days // len(log)
    moved = sum(
        rng.normal(0, sway, (days, 4))[day, pd.factorize(log[name])[0]]
        for name in ("country", "device")
    )
    y = (rng.random(len(log)) < expit(logit(log.p) + moved)).astype(int)
    dt = pd.Timestamp("2024-04-25") + pd.to_timedelta(day, "D")
    return log.assign(y=y, dt=dt, before=day < days - 1)


def test_days_that_differ_as_usual_list_no_slice_and_hide_no_fault():
    logs = [by_day(healthy(seed, 48_000), sway=0.3, seed=seed) for seed in range(4)]

    def listed(**options):
        return sum(len(diagnose(log, reference="before", **options).slices) > 0 for log in logs)

    assert listed(time="dt") == 0
    assert listed(time="none") >= 2
    log = logs[0]
    log["x"] = log.x.mask((log.country == "DE") & ~log.before, -3 * log.x)
    result = diagnose(log.assign(p=predicted(log)), reference="before", time="dt")
    assert (result.slices.slice[0], result.slices.cause_feature[0]) == ("country = 'DE'", "x")


def test_the_interval_of_all_rows_follows_the_scatter_between_days():
    log = by_day(healthy(n=48_000), days=16, sway=0.5)
    [whole] = rows(diagnose(log, reference="before", time="dt"), "diagnosis")
    daily = pd.Series(losses(log)).groupby(log.dt).sum()[:-1]
    predicted_reach = stats.t.ppf(0.975, 14) * daily.std() * (1 + 1 / 15) ** 0.5
    assert whole["ci_high"] - whole["excess"] == approx(predicted_reach, rel=0.1)


@pytest.mark.parametrize("against", [{"reference": "before"}, {}], ids=str)
def test_no_id_of_time_is_a_slice_or_a_cause(against):
    log = by_day(healthy(), days=10)
    log = log.assign(
        day=log.dt.dt.day, week=log.dt.dt.strftime("w%W"), weekday=log.dt.dt.day_of_week
    )
    is_hit = (log.device == "ios") & ~log.before
    log["p"] = expit(logit(log.p) + 3 * is_hit)
    found = rows(diagnose(log, time="dt", **against), "slices")
    assert any("device = 'ios'" in row["slice"] for row in found) or not against
    for row in found:
        assert not re.search(r"\b(row|day|week)\b", row["slice"])
        assert row["cause_feature"] is None


def test_an_input_that_goes_missing_for_a_whole_day_is_no_id_of_time():
    log = by_day(healthy())
    log["x"] = log.x.where(log.before)
    [found] = rows(diagnose(log.assign(p=predicted(log)), reference="before", time="dt"), "slices")
    assert (found["slice"], found["cause_feature"]) == ("true", "x")


def test_a_change_is_a_cause_only_in_an_input_that_is_in_use():
    log, hit = broken("rescaled")
    log["bystander"] = log.age.mask(hit)
    [unknown] = rows(diagnose(log, reference="before"), "slices")
    [known] = rows(diagnose(log, reference="before", in_use="x,country,device"), "slices")
    assert "What changed: bystander is null" in unknown["why"]
    assert "The likely cause: x looks rescaled" in known["why"]


def test_a_change_that_does_not_hold_the_excess_is_no_cause():
    log = healthy()
    is_hit = (log.device == "ios") & ~log.before
    log["age"] = log.age.mask(is_hit & (log.row % 4 == 0))
    log["p"] = expit(logit(log.p) + 2 * is_hit)
    [found] = rows(diagnose(log, reference="before"), "slices")
    assert "device = 'ios'" in found["slice"]
    assert found["cause_feature"] is None


def test_a_column_that_tracks_a_slice_s_condition_is_no_cause():
    log = healthy()
    log["views"] = log.age * np.where(log.device == "ios", 9, 1)
    log["p"] = expit(logit(log.p) + (log.device == "ios"))
    assert [row["cause_feature"] for row in rows(diagnose(log), "slices")] == [None]


def test_the_shares_of_overlapping_slices_add_up():
    log = healthy(n=40_000)
    faults = [
        (log[name] == value) & ~log.before for name, value in (("country", "FR"), ("site", "s2"))
    ]
    log["p"] = expit(logit(log.p) + 2.5 * (faults[0] | faults[1]))
    result = diagnose(log, reference="before")
    (first, second), [whole] = rows(result, "slices"), rows(result, "diagnosis")
    assert first["added"] == first["excess"]
    assert second["added"] < 0.9 * second["excess"]
    assert first["added"] + second["added"] == approx(whole["in_slices"])
    assert first["share"] + second["share"] == approx(1, abs=0.05)


def test_one_of_several_long_consecutive_ids_is_a_slice():
    log = healthy()
    log["ad"] = 4_000_000_000_000_000_001 + log.row % 6
    log["p"] = log.p.mask((log.row % 6 == 2) & ~log.before, 1 - log.p)
    assert diagnose(log, reference="before").slices.slice.tolist() == ["ad = 4000000000000000003"]


def test_merged_and_sampled_rows_count_as_the_rows_that_they_stand_for():
    log = healthy().assign(x=lambda log: log.x.round())[["x", "country", "device", "y"]]
    log["p"] = expit(logit(predicted(log)) + (log.country == "FR"))
    merged = log.groupby([*log.columns.drop("y")]).y.agg(shown="size", clicks="sum").reset_index()
    [plain] = rows(diagnose(log), "slices")
    [found] = rows(diagnose(merged, impressions="shown", clicks="clicks"), "slices")
    thinned = log[(log.y == 1) | (log.index % 4 == 0)].reset_index(drop=True)
    [sampled] = rows(diagnose(thinned, negative_rate=0.25), "slices")
    assert plain["slice"] == found["slice"] == sampled["slice"] == "country = 'FR'"
    assert found["excess"] == approx(plain["excess"])
    assert sampled["excess"] == approx(plain["excess"], rel=0.25)


def test_a_chunk_of_one_class_is_read_as_the_whole_log_is():
    log = broken("shuffled")[0].sort_values("y", ignore_index=True)
    named = pa.Table.from_pandas(log.assign(y=log.y.map({0: "cat", 1: "dog"})))
    with mock.patch(
        "tests.sparkless.chunks",
        lambda batches, *_: (pa.table(b) for t in batches for b in (t[:999], t[999:])),
    ):
        result = diagnose(named.to_pandas(), reference="before")
    assert result.runs.scans[0] == 3
    assert result.slices.excess[0] == approx(diagnose(log, reference="before").slices.excess[0])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"before": False}, {"reference": "before"}, "matches no row of 500"),
        ({"before": True}, {"reference": "before"}, "matches all rows"),
        ({"y": 0}, {}, "only one class"),
        ({"p": 1.5}, {}, "must be a probability"),
        ({"y": lambda log: log.device}, {}, "has 3 classes.*--positive"),
        ({}, {"score": None}, "Name the model with --score"),
        ({}, {"score": "y"}, "other columns than the label"),
        ({}, {"reference": "before", "baseline": "x"}, "not both"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(logsieve.InputError, match=message):
        diagnose(healthy(n=500).assign(**change), **options)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_where_takes_each_slice_and_gives_its_rows(spark, tmp_path, kind):
    log = healthy(n=30_000).drop(columns=["site", "row"]).rename(columns={"device": "a.b c"})
    log["ratio"] = np.random.default_rng(1).random(len(log)).astype(np.float32)
    log["count"] = np.where(log.index % 11 == 0, -1, log.age % 3)
    log["gap"] = np.where(log.index % 13 == 0, np.nan, 1.0)
    faults = [(log.country == "it's") & (log["a.b c"] == "ios"), log.ratio < 0.1]
    faults += [log["count"] == -1, log.gap.isna()]
    log["p"] = expit(logit(log.p) + 2.5 * np.any(faults, axis=0) * ~log.before)
    path = tmp_path / f"log.{kind}"
    if kind == "csv":
        log.to_csv(path, index=False)
    else:
        columns = {name: pa.array(log[name].to_numpy(), from_pandas=False) for name in log}
        pq.write_table(pa.table(columns), path)
    options = {"score": "p", "missing": "count=-1"}
    result = logsieve.diagnose(path, "y", reference="before", **options)
    assert len(result.slices) >= 4
    assert result.runs.reader[0] == ("direct" if kind == "parquet" else "general")
    for found in rows(result, "slices"):
        own = logsieve.evaluate(path, "y", where=f"not before and {found['slice']}", **options)
        assert own.runs.rows_used[0] == found["rows"], found["slice"]
    with pytest.raises(logsieve.InputError, match="--reference"):
        logsieve.diagnose(path, "y", reference="age + 1", **options)


def odd_columns(rng, count):
    """Columns whose names and values are easy to write wrongly in SQL, each with some nulls."""
    texts = ["it's", "a\\b", "${x}", "", " pad ", "点击", "007", "true", "a\nb", "NULL"]
    columns = {
        "select": pa.array(rng.choice(texts, count)),
        "a.b `c`": pa.array(rng.integers(-3, 4, count) * 10.0 ** rng.integers(-30, 30)),
        "id": pa.array(rng.choice([-1, 1]) * (2**62 + rng.integers(0, 6, count))),
        "small": pa.array(rng.integers(1, 8, count) / np.float32(10), pa.float32()),
        "fine": pa.array(rng.normal(size=count), pa.float32()),
        "wild": pa.array(rng.choice([np.nan, np.inf, -np.inf, -0.0, 0.0, 0.1, 1e300], count)),
        "flag": pa.array(rng.random(count) < 0.3),
        "price": pa.array(rng.integers(0, 7, count) * 0.1).cast(pa.decimal128(6, 2)),
        "count": pa.array(rng.integers(0, 5_000, count)),
    }
    holes = {name: rng.random(count) < 0.1 for name in columns}
    return {name: pc.if_else(holes[name], None, values) for name, values in columns.items()}


def test_a_certain_score_that_is_wrong_costs_what_it_does_in_evaluate():
    log = healthy(n=2_000)[["x", "p", "y"]]
    log.loc[log.index[log.y == 1][:5], "p"] = 0.0
    expected = sparkless.metric(sparkless.evaluate(log, score="p"), "log_loss")
    assert diagnose(log).diagnosis.loss[0] == pytest.approx(expected)


def test_every_condition_selects_its_own_rows_through_where(spark, tmp_path):
    """Every slice is an AND of these, whichever of them the search picks."""
    rng, count = np.random.default_rng(0), 2_000
    log = odd_columns(rng, count) | {"p": np.full(count, 0.3), "y": rng.integers(0, 2, count)}
    pq.write_table(pa.table(log), path := tmp_path / "log.parquet")
    with mock.patch("logsieve.jobs.diagnose.main.diagnosis_tables", wraps=diagnosis_tables) as spy:
        logsieve.diagnose(path, "y", score="p")
    run, _, sample, *_ = spy.call_args.args
    assert {view.column.name for view in sample.views} == log.keys() - {"p", "y"}

    conditions, expected = Conditions(sample.views), {}
    for at in rng.permutation(len(conditions.view)):
        view = sample.views[(one := conditions[at]).view]
        if one.stop - one.start == 1 or rng.random() < 0.1:
            sql = condition_sql(run.log, view, one, [], has_nan=view.column.name == "wild")
            expected[sql] = sample.rows_of((one,)).sum()
    counts = [F.count_if(F.expr(sql)).alias(f"c{at}") for at, sql in enumerate(expected)]
    selected = spark.read.parquet(str(path)).agg(*counts).first()
    assert dict(zip(expected, selected, strict=True)) == expected
