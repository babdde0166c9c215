"""Gain over a baseline, on other units and days, and within groups."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from logsieve import InputError
from logsieve.kernels.hashing import mixed, stable_hash
from tests.sparkless import assert_same_tables, feature, rows, screen

N = 20_000


def verdicts(result, **keys):
    return {row["feature"]: row["verdict"] for row in rows(result, "features", **keys)}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    known, new, user = rng.normal(size=N), rng.integers(0, 8, N), rng.integers(0, 500, N)
    day = rng.integers(0, 5, N)
    session = rng.normal(size=(5, 100))[day, slot := rng.integers(0, 100, N)]
    signal = known + np.linspace(-0.7, 0.7, 8)[new] + rng.normal(size=500)[user] + session - 1.5
    return pd.DataFrame(
        {
            "y": (rng.random(N) < expit(signal)).astype(int),
            "amount": signal + rng.normal(size=N),
            "p": expit(0.7 * known - 1.1),
            "known": known,
            "new": [f"v{value}" for value in new],
            "user": user,
            "device": [f"d{value}" for value in user],
            "on": pd.to_datetime(day, unit="D").date,
            "moment": [f"m{d}-{s}" for d, s in zip(day, slot, strict=True)],
            "w": rng.exponential(size=N),
        }
    )


def test_the_second_order_form_from_a_fixed_score():
    columns = {"x": list("aaaabbbbbc"), "y": [1, 1, 1, 0, 0, 0, 0, 0, 0, 1], "p": [0.4] * 10}
    assert feature(screen(columns, baseline="p"))["gain_over_baseline"] == approx(
        0.214279, abs=1e-6
    )


@pytest.mark.parametrize("odds", [1, 3])
def test_gain_over_a_baseline_is_what_refitting_shows(log, odds):
    p = expit(logit(log.p) + np.log(odds))
    result = screen(log.assign(p=p), features="known,new", baseline="p", parts=5, shards=2)
    z = logit(log[["p"]].to_numpy())
    losses = [
        log_loss(log.y, LogisticRegression(C=1e6).fit(x, log.y).predict_proba(x))
        for x in (z, np.hstack([z, pd.get_dummies(log.new)]))
    ]
    assert feature(result, "new")["gain_over_baseline"] == approx(
        1 - losses[1] / losses[0], rel=0.1
    )
    assert list(verdicts(result).items()) == [("new", "keep"), ("known", "already in the model")]
    assert feature(result, "known")["gain"] > feature(result, "new")["gain"]
    assert "baseline does not know" in feature(result, "known")["why"]
    assert "recalibrated" in repr(result)
    [run] = rows(result, "runs")
    assert run["baseline_calibration"] == approx(p.mean() / log.y.mean())
    assert run["scan_purposes"] == ["recalibrate", "scan"]


def test_a_chunk_without_the_positive_class_is_all_negative(log, monkeypatch):
    log = log.assign(y=np.where(log.y, 7, 1 + log.user % 2)).sort_values("y")
    options = {"features": "new", "baseline": "p", "positive": 7, "negative_rate": 0.5}
    whole = screen(log, **options)
    monkeypatch.setattr("logsieve.engine.batches.CHUNK_ROWS", 1)
    batches = pa.Table.from_pandas(log, preserve_index=False).to_batches(1_500)
    assert_same_tables(whole, screen(pa.Table.from_batches(batches), **options))


@pytest.mark.parametrize("options", [{"cross": "a,b"}, {"search_crosses": True}], ids=str)
def test_a_cross_needs_a_parent_that_is_already_in_the_model(options):
    rng = np.random.default_rng(0)
    a, b, dice = rng.choice([-1, 1], (3, 6_000))
    p = expit(a)
    y = rng.random(len(p)) < p + 0.2 * a * b
    columns = {"a": a, "b": b, "dice": dice, "p": p, "y": y}
    alone = verdicts(screen(columns, baseline="p"))
    assert (alone["a"], alone["dice"]) == ("already in the model", "noise")
    assert verdicts(screen(columns, baseline="p", **options))["a"] == "needed"


def test_a_baseline_of_a_continuous_label(log):
    result = screen(log.assign(p=5 * log.known + 9), "amount", features="known,new", baseline="p")
    residual = log.amount - np.polyval(np.polyfit(log.known, log.amount, 1), log.known)
    explained = residual.groupby(log.new).transform("mean").var() / residual.var()
    assert feature(result, "new")["gain_over_baseline"] == approx(explained, rel=0.05)
    assert verdicts(result)["known"] == "already in the model"


@pytest.mark.parametrize(
    "kind", ["plain", "weights", "merged", "sampled", "segments", "units", "time"]
)
@pytest.mark.slow
def test_noise_stays_noise_over_a_baseline_whose_odds_are_off_by_three(kind):
    rng, n = np.random.default_rng(1), 6_000
    columns = {f"f{i}": rng.normal(size=n) for i in range(20)}
    columns |= {f"c{i}": rng.integers(0, 2 + i * i * 3, n) for i in range(40)}
    z, shown, half = rng.normal(-2, 1, n), rng.integers(1, 30, n), rng.integers(0, 2, n)
    y = (rng.random(n) < expit(z)).astype(int)
    extra, options = {
        "plain": ({"y": y}, {}),
        "weights": ({"y": y, "w": rng.lognormal(3, 1, n)}, {"weight": "w"}),
        "merged": (
            {"n": shown, "k": rng.binomial(shown, expit(z))},
            {"impressions": "n", "clicks": "k"},
        ),
        "sampled": ({"y": y}, {"negative_rate": 0.1}),
        "segments": ({"y": rng.random(n) < expit(z + half), "s": half}, {"segment_by": "s"}),
        "units": ({"y": y, "u": rng.integers(0, 500, n)}, {"unit": "u"}),
        "time": ({"y": rng.random(n) < expit(z + half), "t": half}, {"time": "t"}),
    }[kind]
    result = screen(columns | extra | {"p": expit(z + np.log(3))}, baseline="p", parts=3, **options)
    assert (result.features.verdict == "noise").mean() >= 0.95


@pytest.mark.parametrize("basis", ["units", "time"])
def test_held_out_gain_is_that_of_a_refitted_table(log, basis):
    options = {"unit": "user"} if basis == "units" else {"time": "on"}
    result = screen(log, features="new", weight="w", parts=4, shards=3, **options)
    users = pa.array([str(user).encode() for user in log.user], pa.large_binary())
    fold = mixed(stable_hash(users)) % 5 if basis == "units" else log.on
    rate, losses = np.average(log.y, weights=log.w), np.zeros(8)
    for held in np.unique(fold)[basis == "time" :]:
        train, test = log[fold != held if basis == "units" else fold < held], log[fold == held]
        prior = np.average(train.y, weights=train.w)
        sums = train.assign(k=train.w * train.y).groupby("new")[["k", "w"]].sum().loc[test.new]
        strengths = 4.0 ** np.arange(7) * log.w.mean() / (rate * (1 - rate))
        predictions = [
            np.full(len(test), prior),
            *((sums.k + m * prior) / (sums.w + m) for m in strengths),
        ]
        losses += [log_loss(test.y, p, sample_weight=test.w, normalize=False) for p in predictions]
    row = feature(result, "new")
    assert (row["gain"], row["gain_basis"]) == (approx(1 - losses[1:].min() / losses[0]), basis)
    assert row["gain_rows"] == approx(
        feature(screen(log, features="new", weight="w"), "new")["gain"]
    )


@pytest.mark.parametrize("options", [{}, {"baseline": "p"}, {"label": "amount"}], ids=str)
def test_what_does_not_carry_over_is_unstable(log, options):
    options = {"features": "new,device,moment", **options}
    by_row = screen(log, **options)
    assert set(verdicts(by_row).values()) == {"keep"}
    assert "--unit or --time" in feature(by_row, "device")["why"]
    assert "--unit" not in feature(by_row, "new")["why"]
    for held_out, unstable in (
        ({"unit": "user"}, {"device"}),
        ({"time": "on"}, {"moment"}),
        ({"unit": "user", "time": "on"}, {"device", "moment"}),
    ):
        found = verdicts(screen(log, **options, **held_out))
        assert found == {name: "unstable" if name in unstable else "keep" for name in found}


def test_the_user_sets_how_much_must_carry_over(log):
    result = screen(log, features="new", unit="user")
    carried = feature(result, "new")["gain"] / feature(result, "new")["gain_rows"]
    for share, verdict in ((carried - 0.001, "keep"), (carried + 0.001, "unstable")):
        result = screen(log, features="new", unit="user", unstable_share=share)
        assert verdicts(result) == {"new": verdict}


def test_gain_on_later_days_may_be_negative():
    rng = np.random.default_rng(2)
    x, day = rng.integers(0, 2, (2, 40_000))
    y = rng.random(len(x)) < np.where(x ^ day, 0.3, 0.1)
    days = np.array(["2024-01-31", "2024-02-01"])[day]
    assert feature(screen({"x": x, "y": y, "day": days}, time="day"))["gain"] < -0.01


def test_a_trait_of_users_that_says_nothing_is_not_kept():
    rng = np.random.default_rng(3)
    user = rng.integers(0, 200, N)
    traits = {f"t{i}": rng.integers(0, 2 + i % 4, 200)[user] for i in range(40)}
    columns = traits | {"user": user, "y": rng.random(N) < rng.beta(1, 3, 200)[user]}
    assert (screen(columns, exclude="user").features.verdict == "keep").mean() > 0.5
    assert (screen(columns, unit="user").features.verdict == "keep").mean() <= 0.05


@pytest.mark.parametrize("form", ["grades", "words", "baseline"])
def test_within_groups_a_trait_of_the_group_says_nothing(form):
    rng = np.random.default_rng(4)
    query, x = np.sort(rng.integers(0, 600, N)), rng.normal(size=N)
    ease = rng.normal(size=600)[query]
    y = np.digitize(x + ease + rng.logistic(size=N), [1, 3])
    columns = {
        "q": query,
        "ease": ease,
        "x": x,
        "y": y if form == "grades" else np.where(y, "hit", "dud"),
    }
    options = {"baseline": "p"} if form == "baseline" else {}
    result = screen(columns | {"p": expit(x / 9)}, group="q", features="x,ease", **options)
    known = "already in the model"
    assert verdicts(result) == (
        {"x": known, "ease": known} if options else {"x": "keep", "ease": "noise"}
    )
    assert feature(result, "ease")["gain_rows"] > 0.05
    if form == "grades":
        within = pd.DataFrame({"x": x, "y": y}).groupby(query).transform(lambda v: v - v.mean())
        assert feature(result)["gain"] == approx(within.corr().x.y ** 2, rel=0.1)
        assert feature(result)["gain_basis"] == "groups"


def test_labels_and_segments_share_a_scan_and_equal_their_own_runs(log):
    log = log.assign(
        late=log.y.where(log.index % 3 > 0), site=np.where(log.user < 9, None, log.user % 2)
    )
    options = {"features": "known,new,user", "weight": "w", "time": "on", "sample_rows": 0}
    together = screen(log, "y,late,amount", segment_by="site", parts=4, shards=3, **options)
    assert together.runs.rows_excluded.tolist() == [0, log.late.isna().sum(), 0]
    assert together.runs.scan_purposes.map(list).tolist() == [["span", "scan"]] * 3
    for label, segment, part in (
        ("y", None, log),
        ("late", "1", log[log.site == 1]),
        ("y", "(missing)", log[log.site.isna()]),
    ):
        for table in ("features", "contingency", "moments"):
            own = screen(part, label, **options)[table].drop(columns=["run_id", "segment"])
            shared = together[table][together[table].segment.fillna("") == (segment or "")]
            shared = shared.query("label == @label")[own.columns].reset_index(drop=True)
            pd.testing.assert_frame_equal(shared, own, check_dtype=False)
    assert repr(together).count(" rows; ") == 3


def test_a_segment_of_one_class_is_named():
    result = screen(
        {"x": [1, 2, 3, 4], "y": [0, 1, 0, 0], "s": list("aabb")}, segment_by="s", parts=2
    )
    assert [row["segment"] for row in rows(result, "features")] == [None, "a"]
    assert "'b' have only one class" in rows(result, "runs")[0]["warnings"][0]


def test_nothing_depends_on_the_order_of_rows(log):
    options = {
        "baseline": "p",
        "unit": "user",
        "time": "on",
        "cross": "new,known",
        "negative_rate": 0.5,
    }
    assert_same_tables(screen(log, **options), screen(log, parts=40, shards=3, **options))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"p": [0.1, 2, 0.3]}, {"baseline": "p"}, "must be a probability"),
        ({"p": [0.1, 0.2, 0.3], "y": list("abc")}, {"baseline": "p"}, "two classes"),
        ({}, {"baseline": "y"}, "a model's score"),
        ({"t": ["1", "2", "soon"]}, {"time": "t"}, "neither a date nor a number in 1 row"),
        ({"u": [1, 1, 1]}, {"unit": "u"}, "several units"),
        ({"q": [1, 1, 1], "y": list("abc")}, {"group": "q"}, "numeric grades"),
        ({}, {"sample_rows": 10**9}, "25,000,000 at most"),
        ({}, {"cross": "x"}, "two different columns"),
        ({}, {"cross": "x,y"}, "is the label"),
        ({}, {"lists": "x=^"}, "needs text"),
        ({}, {"derive": "x > 1"}, "NAME=SQL"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        screen({"x": [1, 2, 3], "y": [0, 1, 1], **columns}, **options)
