"""Nights with segments, several labels, maps, --keep and --notify."""

import shlex
import shutil
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import logsieve
from logsieve.cli.main import main
from logsieve.errors import WriteError
from logsieve.jobs.nightly import notifying
from tests import sparkless
from tests.jobs.nightly.warehouse import (
    assert_same_rows,
    clicks,
    day,
    nightly,
    with_column,
    write_partitions,
    written,
)
from tests.jobs.nightly.webhook import serve_webhook  # noqa: F401
from tests.sparkless import rows

QUICK = {"window": 1, "sample_rows": 0, "score": "p", "segment_by": "country"}


def traffic(number, seed=0, flipped=(), n=7_000):
    rng = np.random.default_rng([seed, number])
    country = rng.choice(["US", "GB", "FR", "DE"], n, p=[0.5, 0.25, 0.15, 0.1])
    x, z, tags = rng.normal(size=n), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    click = rng.random(n) < expit(0.8 * x + 0.6 * z - 1.5)
    x = np.where(np.isin(country, flipped), -x, x)
    columns = {"country": country, "x": x, "z": z, "tag": tags, "click": click.astype(int)}
    return pa.table(columns | {"p": expit(0.8 * x + 0.6 * z - 1.5)})


@pytest.fixture(scope="module")
def four_days(tmp_path_factory):
    out = tmp_path_factory.mktemp("four")
    nightly({day(n): traffic(n) for n in range(4)}, out, **QUICK)
    return out


@pytest.fixture
def fifth(four_days, tmp_path):
    out = shutil.copytree(four_days, tmp_path / "out")
    return lambda table, **options: nightly({day(4): table}, out, **QUICK | options)


def test_a_broken_segment_is_one_alert_with_its_cost(fifth):
    table = traffic(4, flipped=["DE"])
    result = fifth(table, fail_on="model_metric")
    [alert], own = rows(result, "alerts"), table.to_pandas().query("country == 'DE'")
    assert (alert["segment"], alert["feature"], alert["model"]) == ("DE", "x", "p")
    auc = roc_auc_score(own.click, own.p)
    assert alert["why"].startswith("Where country is 'DE': The gain")
    assert f"The AUC of p there is {auc:.3g}, and usually 0.7" in alert["why"]
    assert result.runs.failed_on[0].tolist() == ["model_metric"]
    daily = {r["measure"]: r["value"] for r in rows(result, "daily", segment="DE", feature=None)}
    assert (daily["auc"], daily["rows"]) == (approx(auc, abs=1e-3), len(own))
    assert daily["calibration"] == approx(own.p.sum() / own.click.sum())
    assert daily["mean_score"] == approx(own.p.mean(), rel=1e-3)
    assert daily["label_mean"] == approx(own.click.mean())


def test_a_break_of_all_rows_is_no_alert_of_each_segment(fifth):
    alerts = rows(fifth(traffic(4, flipped=["US", "GB", "FR", "DE"])), "alerts")
    assert [(one["segment"], one["feature"], one["model"]) for one in alerts] == [(None, "x", "p")]
    assert "With it, the AUC of p fell" in alerts[0]["why"]
    assert "logsieve diagnose" in alerts[0]["why"]


def test_a_segment_that_vanishes_or_loses_a_column(fifth):
    log = traffic(4).to_pandas()
    [gone] = rows(fifth(pa.table(log.query("country != 'DE'").to_dict("list"))), "alerts")
    assert (gone["alert"], gone["segment"], gone["value"]) == ("volume", "DE", 0)
    [lost] = rows(
        fifth(pa.Table.from_pandas(log.assign(tag=log.tag.mask(log.country == "GB")))), "alerts"
    )
    assert (lost["alert"], lost["segment"], lost["feature"], lost["value"]) == (
        "coverage",
        "GB",
        "tag",
        0,
    )


@pytest.mark.slow
def test_segments_add_no_false_alerts(tmp_path):
    def alerts(seed, **options):
        out = tmp_path / f"{seed}-{len(options)}"
        days = {day(n): clicks(n, 6_000, seed) for n in range(8)}
        nightly(
            days, out, window=1, sample_rows=0, score="new", features="slot,price,age", **options
        )
        return len(written(out, "alerts"))

    assert sum(alerts(seed, segment_by="site") for seed in range(3)) <= sum(map(alerts, range(3)))


def test_several_columns_make_a_segment_of_each_combination():
    table = traffic(0, n=1_000)
    result = sparkless.evaluate(table, "click", score="p", segment_by=["country", "tag"])
    own = table.to_pandas().query("country == 'US' and tag == 'b'")
    assert result.metrics.segment.nunique() == 12
    assert sparkless.metric(result, "auc", segment="US × b") == approx(
        roc_auc_score(own.click, own.p)
    )


def test_each_of_several_labels_has_the_tables_of_a_night_of_its_own(tmp_path):
    days = {day(n): with_column(clicks(n, 800), "long", clicks(n, 800)["price"]) for n in range(3)}
    options = {"features": "site,age", "sample_rows": 0, "window": 2}
    nightly(days, tmp_path / "both", day(0), score="old", **options)
    both = nightly(
        days, tmp_path / "both", f"{day(1)}..{day(2)}", "click,long", 3, score="old", **options
    )
    assert both.runs.scans.tolist() == [1, 1]
    assert set(both.metrics.label) == {"click"}
    for label in ("click", "long"):
        alone = nightly(days, tmp_path / label, label=label, **options)
        own = {n: t.filter(pc.equal(t["label"], label)) for n, t in both.tables.items()}
        assert_same_rows(logsieve.Result(own), alone, ["features", "contingency"])
    assert "long is continuous" in repr(both)


@pytest.mark.parametrize(
    ("broken", "alert"),
    [
        (lambda a, b, n: [("a", a * 100), ("b", b)], "psi"),
        (lambda a, b, n: [("A", a), ("b", b)], "unseen_levels"),
        (lambda a, b, n: [("a", a), ("b", b)] if n % 2 else None, "coverage"),
    ],
)
def test_a_map_alerts(tmp_path, broken, alert):
    def with_map(number, made=lambda a, b, n: [("a", a), ("b", b)]):
        table = traffic(number, n=5_000)
        bags = map(made, table["x"].to_pylist(), table["z"].to_numpy().round(1), range(len(table)))
        return pa.table(
            {"click": table["click"], "bag": pa.array(bags, pa.map_(pa.string(), pa.float64()))}
        )

    days = {day(n): with_map(n) for n in range(4)} | {day(4): with_map(4, broken)}
    nightly(days, tmp_path, window=1, shards=2, fail_on=alert)
    alerts = written(tmp_path, "alerts")
    assert [(one["date"], one["feature"]) for one in alerts] == [(day(4), "bag")]
    assert written(tmp_path, "runs")[-1]["failed_on"] == [alert]


def test_keep_removes_old_days_but_none_of_the_window(tmp_path):
    days = {day(n): traffic(n, n=300) for n in range(7)}
    for last, keep, window, kept in (
        (4, None, 2, range(5)),
        (5, 4, 2, range(2, 6)),
        (6, 1, 3, range(4, 7)),
    ):
        dates = f"{day(0)}..{day(4)}" if keep is None else day(last)
        result = nightly(days, tmp_path, dates, keep=keep, window=window)
        assert len(result.runs.dates[0]) == window
        for folder in ("_states", "runs", "features", "daily"):
            assert sorted(p.name for p in (tmp_path / folder).glob("date=*")) == [
                f"date={day(n)}" for n in kept
            ]
    assert logsieve.load(tmp_path).runs.dates[0][-1] == day(6)
    assert logsieve.load(tmp_path, day(5)).runs.dates[0][-1] == day(5)


def test_alerts_are_posted_as_text_that_calls_nobody(fifth, webhook, tmp_path, monkeypatch):
    fifth(traffic(4), notify=webhook.url)
    assert not webhook.posts
    name = "@channel <!here> [a](b) & `c`"
    monkeypatch.setenv("LOGSIEVE_NOTIFY", webhook.url)
    webhook.answers += [(429, {"Retry-After": "7"}), (503, {}), (None, {})]
    fifth(with_column(traffic(4), name, traffic(4)["z"]), report=True)
    assert (len(webhook.posts), webhook.pauses) == (4, [7, 4, 16])
    [alert], text = webhook.posts[-1]["alerts"], webhook.posts[-1]["text"]
    assert (alert["feature"], alert["alert"], alert["date"]) == (name, "column_added", day(4))
    assert not any(part in text for part in ("@channel", "<!", "](", "`c`"))
    assert "@channel &lt;!here&gt; [a](b) &amp; `c` is new" in text.replace("\u200b", "")


@pytest.mark.parametrize("name", ["a_column_of_the_feature_store", "列😀" * 300])
def test_the_worst_night_still_fits_in_one_post(webhook, name):
    alerts = [
        {"date": day(n // 450), "label": "click", "feature": f"{name}{n}", "why": name * 12}
        | {"alert": "psi", "model": None, "segment": None}
        for n in range(900)
    ]
    assert notifying.notify(webhook.url, "out", alerts) is None
    [post] = webhook.posts
    assert (post["alert_count"], post["text"].split()[2]) == (900, "900")
    assert alerts[450] in post["alerts"]
    _, lead, *listed, rest = post["text"].split("\n")
    assert lead.startswith(f"450 alerts on {day(1)}, for ")
    assert rest == f"… and {900 - len(listed)} more"


@pytest.mark.parametrize(
    "step",
    ["jobs.run.track_tables", "jobs.nightly.main.save_report", "store.days.DayStore.remove_before"],
)
def test_a_failure_after_the_commit_does_not_stop_the_post(fifth, webhook, monkeypatch, step):
    monkeypatch.setattr("logsieve.jobs.run.check_tracking", mock.Mock())
    monkeypatch.setattr(f"logsieve.{step}", mock.Mock(side_effect=WriteError("It is down.")))
    with pytest.raises(WriteError, match="It is down"):
        fifth(traffic(4, flipped=["DE"]), notify=webhook.url, mlflow="ads", report=True, keep=30)
    [post] = webhook.posts
    assert [alert["segment"] for alert in post["alerts"]] == ["DE"]


@pytest.mark.parametrize(("status", "tries"), [(500, 4), (404, 1), (302, 1)])
def test_a_failed_post_is_reported_without_its_url(fifth, webhook, tmp_path, status, tries):
    webhook.answers += [(status, {"Location": webhook.url})] * 4
    with pytest.warns(
        UserWarning, match=f"could not post the alerts .it answered {status}"
    ) as said:
        result = fifth(traffic(4, flipped=["DE"]), notify=webhook.url)
    assert len(webhook.posts) == tries
    assert len(logsieve.load(tmp_path / "out").alerts) == 1
    assert "s3cret" not in f"{said[0].message} {result.runs.to_dict()}"
    with pytest.raises(logsieve.InputError, match="must be an http") as refused:
        fifth(traffic(4), notify="file:///s3cret")
    assert "s3cret" not in str(refused.value)


@pytest.mark.parametrize(
    "spelled", [str, lambda text: text.replace("-", "")], ids=["iso", "compact"]
)
def test_the_advised_command_finds_the_slice_and_a_fit_adds_its_columns(
    spark, tmp_path, monkeypatch, spelled
):
    monkeypatch.chdir(tmp_path)
    days = {spelled(day(n)): traffic(n, flipped=["GB"] * (n == 3), n=20_000) for n in range(4)}
    write_partitions(days, log := tmp_path / "log")
    steps = [{"op": "bin", "columns": "z"}]
    logsieve.transform.fit(log, steps, out=tmp_path / "fit")
    options = {"date_column": "dt", "score": "p", "window": 2, "out": tmp_path / "out"}
    result = logsieve.nightly(
        log, "click", date=(day(0), day(3)), fitted=tmp_path / "fit", **options
    )
    assert "z_bin" in set(result.features.feature)
    [why] = [why for why in result.alerts.why if "run: " in why]
    assert (
        main([*shlex.split(why.partition("run: logsieve")[2]), "--out", str(tmp_path / "why")]) == 0
    )
    assert logsieve.load(tmp_path / "why").slices.slice.tolist() == ["country = 'GB'"]

    logsieve.transform.fit(log, [steps[0] | {"bins": 3}], out=tmp_path / "other")
    with pytest.raises(logsieve.InputError, match="--fitted of 'z_bin'"):
        logsieve.nightly(log, "click", date=day(3), fitted=tmp_path / "other", **options)


def test_keep_and_load_in_the_catalog(spark, tmp_path):
    write_partitions({day(n): traffic(n, n=200).select(["click", "x"]) for n in range(2)}, tmp_path)
    options = {"date_column": "dt", "window": 1, "keep": 1, "out": "table:kept"}
    result = logsieve.nightly(tmp_path, "click", date=(day(0), day(1)), **options)
    assert [str(row.date) for row in spark.table("kept_features").collect()] == [day(1)]
    sparkless.assert_same_tables(logsieve.load("table:kept"), result)
