import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

from logsieve import InputError
from tests.report.logs import clicks
from tests.sparkless import assert_same_tables, diversity, rows


def bits(text):
    return [int(bit) for bit in text]


def pair(result, basis, a="a", b="b", segment=None):
    [row] = rows(result, "diversity_pairs", basis=basis, model_a=a, model_b=b, segment=segment)
    return row


def whole(result, basis="correctness"):
    return {
        row["measure"]: row["value"] for row in rows(result, "diversity", basis=basis, segment=None)
    }


@pytest.mark.parametrize("values", [[0, 1], ["no", "yes"], [1, 2], [False, True]])
def test_the_two_bases_can_differ_in_sign(values):
    log = {"y": "1111100000", "a": "0111110000", "b": "1011101000"}
    result = diversity({k: np.array(values)[bits(v)] for k, v in log.items()}, score="a,b", parts=4)
    for basis, expected in (
        ("prediction", (0.3846, 0.2, 0.2)),
        ("correctness", (-1, -0.25, -0.25)),
    ):
        row = pair(result, basis)
        assert (row["q"], row["correlation"], row["kappa"]) == approx(expected, abs=5e-5)
        assert row["disagreement"] == approx(0.4)
    assert [pair(result, "prediction")[k] for k in ("n11", "n10", "n01", "n00")] == [3, 2, 2, 3]


def test_interrater_kappa_keeps_its_factor():
    y, right = np.array([1, 0, 0, 1]), np.array([bits(row) for row in ("111", "111", "110", "000")])
    result = diversity(
        {"y": y, **dict(zip("abc", np.where(right.T, y, 1 - y), strict=True))}, score="*"
    )
    assert whole(result)["interrater_kappa"] == approx(0.625)
    assert whole(result)["majority_vote_accuracy"] == 0.75
    assert whole(result, "prediction")["entropy"] == approx(0.1591, abs=5e-5)


def test_kunchevas_example(data):
    oracle = pd.read_csv(data / "diversity" / "kuncheva_oracle.csv").assign(y=1)
    expected = {"q": 0.0231, "correlation": 0.0156, "disagreement": 0.4889, "double_fault": 0.3156}
    expected |= {"kohavi_wolpert": 0.22, "interrater_kappa": 0.0079, "entropy_kuncheva": 0.72}
    found = whole(diversity(oracle, score="D*", parts=3))
    assert {name: found[name] for name in expected} == approx(expected, abs=5e-5)


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 5_000
    one, two = rng.normal(size=(2, n))
    scores = {"a": expit(one - 3), "b": expit(0.8 * two - 3), "c": expit((one + two) / 2 - 3)}
    y = (rng.random(n) < expit(one + two - 3)).astype(int)
    return pd.DataFrame(
        {"y": y, **scores, "w": rng.exponential(size=n), "s": rng.integers(0, 2, n)}
    )


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"negative_rate": 0.5}, {"positive": 0}], ids=str
)
def test_scores_against_scikit_learn(log, options):
    result = diversity(log, score="a,b,c", threshold=0.05, segment_by="s", parts=5, **options)
    assert_same_tables(
        result, diversity(log, score="a,b,c", threshold=0.05, segment_by="s", **options)
    )
    for segment, part in ((None, log), ("1", log[log.s == 1])):
        y = 1 - part.y if "positive" in options else part.y
        w = part.w if "weight" in options else np.where(y, 1, 1 / options.get("negative_rate", 1))
        a, b = part.a >= 0.05, part.c >= 0.05
        for basis, sides in (("prediction", (a, b)), ("correctness", (a == y, b == y))):
            row = pair(result, basis, b="c", segment=segment)
            assert row["kappa"] == approx(sk.cohen_kappa_score(*sides, sample_weight=w))
            assert row["correlation"] == approx(sk.matthews_corrcoef(*sides, sample_weight=w))
            assert row["double_fault"] == approx(np.average((a != y) & (b != y), weights=w))
        row = pair(result, "prediction", segment=segment)
        for name, shift in (("score_correlation", 0), ("residual_correlation", y)):
            spread = np.cov(part.a - shift, part.b - shift, aweights=w)
            assert row[name] == approx(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]))
        shares = np.linspace(0, 1, 11)
        losses = [sk.log_loss(y, s * part.a + (1 - s) * part.b, sample_weight=w) for s in shares]
        assert row["blend_gain"] == approx(1 - min(losses) / min(losses[0], losses[-1]))
        assert row["blend_weight"] == approx(shares[np.argmin(losses)])


def test_constant_votes_get_a_warning_and_the_rate_cures_them(log):
    [run] = rows(diversity(log, score="a,b"), "runs")
    assert "nearly constant" in run["warnings"][0]
    result = diversity(log, score="a,b", threshold="rate")
    assert pair(result, "prediction")["threshold"] == approx(log.y.mean())
    assert rows(result, "runs")[0]["warnings"] == []
    assert "over best" in repr(result)


@pytest.mark.parametrize("names", [np.array(list("xyz")), np.arange(3)])
def test_several_classes(names):
    rng, n = np.random.default_rng(1), 900
    y = rng.integers(0, 3, n)
    votes = np.where(rng.random((4, n)) < 0.5, y, rng.integers(0, 3, (4, n)))
    columns = {"y": names[y], **dict(zip("abcd", names[votes], strict=True))}
    result = diversity(columns, score="a,b,c,d", task="classification", parts=4)
    row = pair(result, "prediction")
    assert row["kappa"] == approx(sk.cohen_kappa_score(votes[0], votes[1]))
    assert (row["disagreement"], row["q"]) == (approx((votes[0] != votes[1]).mean()), None)
    assert pair(result, "correctness")["correlation"] == approx(
        sk.matthews_corrcoef(*(votes[:2] == y))
    )
    counts = np.eye(3)[votes].sum(axis=0)
    leads = counts == counts.max(axis=1, keepdims=True)
    assert whole(result, "prediction")["entropy"] == approx(stats.entropy(counts, axis=1).mean())
    assert whole(result)["majority_vote_accuracy"] == approx(
        (leads[range(n), y] / leads.sum(1)).mean()
    )


def test_a_continuous_label_is_blended_on_squared_error(log):
    y = log.a + log.b
    row = pair(
        diversity({"y": y, "a": 2 * log.a, "b": 2 * log.b}, score="a,b", parts=3), "prediction"
    )
    assert (row["blend_gain"], row["blend_weight"], row["residual_correlation"]) == approx(
        (1, 0.5, -1)
    )
    assert row["undefined"]["q"] == "continuous_label"


def test_scores_outside_0_1_have_no_blend(log):
    result = diversity(log.assign(c=log.c - 0.05), score="a,b,c")
    assert pair(result, "prediction", b="c")["undefined"]["blend_gain"] == "scores_outside_0_1"
    assert pair(result, "prediction")["blend_gain"] > 0


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"score": "a"}, "two models or more"),
        ({"b": list("xyx")}, {}, "cannot mix"),
        ({"y": list("xyz")}, {}, "must hold predicted classes"),
        ({}, {"threshold": "mean"}, "one number, or 'rate'"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    log = {"y": [0, 1, 1], "a": [0.1, 0.5, 0.9], "b": [0.2, 0.2, 0.7], **columns}
    with pytest.raises(InputError, match=message):
        diversity(log, **{"score": "a,b", **options})


def test_a_pairs_blend_is_measured_against_the_best_single_model():
    log, names = clicks(8_000), ["old", "new", "other"]
    [pair] = rows(
        diversity(log, score=names),
        "diversity_pairs",
        model_a="old",
        model_b="other",
        basis="prediction",
    )
    blended = pair["blend_weight"] * log["old"] + (1 - pair["blend_weight"]) * log["other"]
    best = min(sk.log_loss(log["y"], log[name]) for name in names)
    assert pair["blend_over_best"] == approx(1 - sk.log_loss(log["y"], blended) / best)
    assert pair["blend_over_best"] < 0 < pair["blend_gain"]
