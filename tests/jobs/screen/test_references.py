"""Every measure against scipy, scikit-learn or a row-by-row computation, however it is split."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics
from sklearn.metrics.cluster._expected_mutual_info_fast import expected_mutual_information

from logsieve.measures.association import expected_mi
from tests.sparkless import assert_same_tables, feature, measured, rows, screen

N = 3_200


@pytest.fixture(params=[(1, 1), (3, 2), (11, 5)], ids=str)
def split(request):
    return dict(zip(("parts", "shards"), request.param, strict=True))


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(1)
    x, level = rng.lognormal(size=N), np.minimum(rng.zipf(1.4, N), 400)
    signal = np.log(x) + rng.normal(size=401)[level] + rng.logistic(size=N)
    return pd.DataFrame(
        {
            "x": x,
            "level": [f"v{value}" for value in level],
            "even": rng.choice(list("abcde"), N),
            "binary": (signal > 1).astype(int),
            "classes": np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1])],
            "grade": np.clip(signal.round(), -4, 4) + 0.0,
            "amount": signal,
            "w": rng.exponential(size=N),
        }
    )


@pytest.mark.parametrize("label", ["binary", "classes", "grade"])
@pytest.mark.parametrize("column", ["x", "level", "even"])
def test_count_measures(log, split, column, label):
    row = measured(log[column], log[label], **split)
    buckets = pd.qcut(log.x, 16, labels=False) if column == "x" else log[column]
    y = log[label].astype(str)
    table = pd.crosstab(buckets, y).to_numpy()
    test, mi = (
        stats.chi2_contingency(table, correction=False),
        metrics.mutual_info_score(buckets, y),
    )
    assert (row["chi2"], row["dof"], row["mi"]) == approx((test.statistic, test.dof, mi))
    assert row["cramers_v"] == approx(stats.contingency.association(table))
    assert row["su"] == approx(metrics.normalized_mutual_info_score(buckets, y))
    assert row["mi_adjusted"] == approx(mi - expected_mutual_information(table, N), abs=1e-9)

    sparse = test.expected_freq.min(axis=1) < 5
    pooled = np.vstack([table[~sparse], table[sparse].sum(axis=0)]) if sparse.any() else table
    p = stats.chi2_contingency(pooled, correction=False).pvalue
    assert row["log10_p"] == approx(np.log10(p))


def test_a_pool_that_is_still_sparse_stays_out_of_the_test():
    x, y = ["a"] * 600 + ["b"] * 600 + ["rare"] * 2, [1] * 10 + [0] * 1_178 + [1] * 14
    row = measured(x, y, parts=3, shards=3)
    p = stats.chi2_contingency([[590, 10], [588, 12]], correction=False).pvalue
    assert row["log10_p"] == approx(np.log10(p))


@pytest.mark.parametrize("table", [[[40_000, 9_000], [70_000, 11_000]], [[5e3, 40], [9e4, 900]]])
def test_expected_mi_of_large_levels(table):
    table = np.array(table, float)
    reference = 0.0
    for size in table.sum(axis=1):
        for drawn in table.sum(axis=0):
            count = np.arange(1, min(size, drawn) + 1)
            chance = stats.hypergeom.pmf(count, table.sum(), drawn, size)
            reference += chance @ (count * np.log(count * table.sum() / size / drawn)) / table.sum()
    found = expected_mi(table.sum(axis=1), table.sum(axis=0), table.sum(axis=0))
    assert found == approx(reference, rel=1e-5)


def test_adjusted_mi_of_noise_centres_on_zero_under_negative_sampling():
    rng = np.random.default_rng(2)
    noise = {f"n{i}": rng.integers(0, 300, 1_500).astype(str) for i in range(40)}
    found = screen({**noise, "y": rng.integers(0, 2, 1_500)}, negative_rate=0.05).features
    assert abs(found.mi_adjusted.mean()) < 0.03 * found.mi.mean()


@pytest.mark.parametrize("label", ["binary", "grade", "amount"])
def test_correlations_and_moments(log, split, label):
    x = log.x.where(np.arange(N) % 7 > 0)
    result = screen({"x": x, "y": log[label]}, **split)
    row, sums = feature(result), feature(result, table="moments")
    x, y = x.dropna(), log[label][x.notna()]
    assert row["pearson"] == approx(stats.pearsonr(x, y).statistic, rel=1e-9)
    # A label of more than 64 values is ranked by bin, and then by a line within each bin.
    tolerance = 2e-3 if label == "amount" else 1e-9
    assert row["spearman"] == approx(stats.spearmanr(x, y).statistic, abs=tolerance)
    assert [row[k] for k in ("mean", "std", "min", "max", "levels", "coverage")] == approx(
        [x.mean(), x.std(ddof=0), x.min(), x.max(), x.nunique(), len(x) / N]
    )
    for name, value in row["quantiles"].items():
        assert value == np.quantile(x, int(name[1:]) / 100, method="inverted_cdf")
    assert [sums[k] for k in ("n", "sum_x", "sum_y", "sum_xx", "sum_yy", "sum_xy")] == approx(
        [len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y]
    )


@pytest.mark.parametrize("label", ["binary", "classes"])
def test_anova(log, split, label):
    groups = [x for _, x in log.x.groupby(log[label])]
    row = measured(log.x, log[label], **split)
    assert row["anova_f"] == approx(stats.f_oneway(*groups).statistic)


def test_eta_squared(log, split):
    means = log.amount.groupby(log.level).transform("mean")
    row = measured(log.level, log.amount, **split)
    assert row["eta_squared"] == approx(metrics.r2_score(log.amount, means))


@pytest.mark.parametrize("weighted", [False, True])
def test_auc_iv_and_confusion(log, split, weighted):
    w, y = log.w if weighted else pd.Series(np.ones(N)), log.binary
    columns = {"x": log.x, "falling": -log.x, "level": log.level, "y": y, "w": w}
    result = screen(columns, **split, **({"weight": "w"} if weighted else {}))
    rate = (w * y).groupby(log.level).transform("sum") / w.groupby(log.level).transform("sum")
    for name, score in (("x", log.x), ("falling", -log.x), ("level", rate)):
        assert feature(result, name)["auc"] == approx(
            metrics.roc_auc_score(y, score, sample_weight=w)
        )

    counts = pd.crosstab(log.level, y, w, aggfunc="sum").fillna(0)
    shares = counts.add(0.5 * (counts == 0).any(axis=1), axis=0) / counts.sum()
    iv = ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()
    assert feature(result, "level")["iv"] == approx(iv)

    fpr, tpr, cuts = metrics.roc_curve(y, log.x, sample_weight=w)
    cut = float(cuts[np.argmax(tpr - fpr)])
    for name, rule, called in (
        ("x", f"x >= {cut}", log.x >= cut),
        ("falling", f"x <= {-cut}", log.x >= cut),
        ("level", "level rate > overall rate", rate > np.average(y, weights=w)),
    ):
        row = feature(result, name, "feature_confusion")
        expected = metrics.confusion_matrix(y, called, sample_weight=w).ravel()
        assert (row["rule"], [row[k] for k in ("tn", "fp", "fn", "tp")]) == (rule, approx(expected))


def test_a_flag_is_a_classifier_as_it_is():
    row = feature(screen({"x": [1, 1, 0, None], "y": [0, 0, 1, 1]}), table="feature_confusion")
    assert [row[k] for k in ("rule", "tp", "fp", "fn", "tn")] == ["x = 1", 0, 2, 2, 0]


def test_two_levels_have_phi(log, split):
    row = measured(np.where(log.x > 1, "yes", "no"), log.binary, **split)
    assert row["pearson"] == approx(metrics.matthews_corrcoef(log.binary, log.x > 1))
    assert measured(log.even, log.binary)["undefined"]["pearson"] == "categorical"


@pytest.mark.parametrize("name", ["identity", "log1p", "sqrt", "square", "rank", "clip"])
def test_best_transform_straightens_the_curve(log, name):
    x = log.x.to_numpy()
    ends = np.quantile(x, [0.01, 0.99], method="inverted_cdf")
    curves = {"identity": x, "log1p": np.log1p(x), "sqrt": np.sqrt(x), "square": x**2}
    y = (curves | {"rank": stats.rankdata(x), "clip": np.clip(x, *ends)})[name]
    row = measured(x, -y, parts=3)
    assert (row["best_transform"], row["pearson_transformed"]) == (name, approx(-1))


def test_a_transform_undefined_on_some_value_is_skipped(log):
    x = np.append(log.x, -2)
    assert measured(x, np.log1p(abs(x)))["best_transform"] not in ("log1p", "sqrt")


@pytest.mark.parametrize(("label", "rate"), [("binary", 1), ("binary", 0.1), ("classes", 1)])
def test_exact_gain_is_leave_one_out(log, split, label, rate):
    onehot = pd.get_dummies(log[label]).to_numpy(float)
    w = np.where(onehot[:, 0] == 1, 1 / rate, 1)
    own = onehot * w[:, None]
    in_level = pd.DataFrame(own).groupby(log.level).transform("sum").to_numpy() - own
    prior = (own.sum(axis=0) - own) / (w.sum() - w)[:, None]
    shares = own.sum(axis=0) / w.sum()
    losses = []
    for shrinkage in 4.0 ** np.arange(7):
        m = shrinkage * len(shares) / (1 - shares @ shares)
        predicted = (in_level + m * prior) / (in_level.sum(axis=1, keepdims=True) + m)
        losses.append(metrics.log_loss(onehot, predicted, sample_weight=w))
    expected = 1 - min(losses) / metrics.log_loss(onehot, prior, sample_weight=w)
    options = {"negative_rate": rate} if rate < 1 else {}
    assert measured(log.level, log[label], **split, **options)["gain"] == approx(expected)


@pytest.mark.parametrize("kind", ["weights", "merged", "continuous"])
def test_second_order_gain_is_a_newton_step_from_the_other_rows(log, split, kind):
    w, y = log.w / log.w.mean(), log.amount if kind == "continuous" else log.binary
    columns, options = {"x": log.level, "y": y, "w": log.w}, {"weight": "w"}
    if kind == "merged":
        w = pd.Series(np.arange(N) % 3 + 1)
        clicks = np.where(np.arange(N) % 5 == 0, 1, w * y)
        y = clicks / w
        columns, options = (
            {"x": log.level, "n": w, "k": clicks},
            {"impressions": "n", "clicks": "k"},
        )
    p = np.average(y, weights=w)
    r, h = w * (y - p), w * (1 if kind == "continuous" else p * (1 - p))
    n, g = r.groupby(log.level).transform("size"), r.groupby(log.level).transform("sum")
    h = h.groupby(log.level).transform("mean")
    steps = [(g - r) / (h * (n - 1) + shrinkage) for shrinkage in 4.0 ** np.arange(7)]
    removed = max((r * step - h * step**2 / 2).sum() for step in steps)
    loss = (r**2 / w).sum() / 2 if kind == "continuous" else w.sum() * stats.entropy([p, 1 - p])
    assert feature(screen(columns, **options, **split))["gain"] == approx(removed / loss)


def test_weighted_gain_does_not_overshoot_a_rare_label():
    x, y = ["hot"] * 200 + ["cold"] * 19_800, [1] * 60 + [0] * 19_800 + [1] * 140
    exact, weighted = measured(x, y), measured(x, y, w=np.ones(len(y)))
    assert weighted["gain"] == approx(exact["gain"], rel=0.1)


def test_negative_sampling_is_a_weight_on_the_negatives(log, split):
    sampled = measured(log.x, log.binary, negative_rate=0.25, **split)
    weighted = measured(log.x, log.binary, w=4 - 3 * log.binary)
    for name in ("pearson", "pearson_buckets", "spearman", "fisher", "mi", "iv", "auc", "std"):
        assert sampled[name] == approx(weighted[name]), name


@pytest.mark.parametrize(
    "options",
    [{"label": "binary"}, {"label": "classes", "weight": "w"}, {"label": "amount", "weight": "w"}],
    ids=str,
)
def test_no_table_depends_on_the_order_of_rows_or_columns(log, options):
    rng = np.random.default_rng(3)
    big = pd.concat([log] * 4, ignore_index=True)
    big = big.assign(fine=rng.normal(size=len(big)), ids=rng.integers(-9_000, 9_000, len(big)))
    whole = screen(big, **options)
    assert_same_tables(whole, screen(big[big.columns[::-1]], parts=9, shards=4, **options))


def test_the_contingency_table_holds_every_row(log):
    level = log.level.where(np.arange(N) % 9 > 0)
    result = screen({"x": level, "y": log.binary}, parts=4, shards=3)
    found, counts = result.contingency, pd.crosstab(level, log.binary)
    assert found.groupby("bucket_kind")["count"].sum().to_dict() == {
        "missing": level.isna().sum(),
        "value": level.value_counts().iloc[:100].sum(),
        "other": level.value_counts().iloc[100:].sum(),
    }
    for row in rows(result, "contingency", bucket_kind="value"):
        assert row["count"] == counts.loc[row["level"], int(row["class"])]


@pytest.mark.parametrize("draw", ["normal", "lognormal", "random", "standard_cauchy"])
def test_past_the_bin_limit_rank_measures_stay_close(draw):
    rng = np.random.default_rng(4)
    x = getattr(rng, draw)(size=100_000)
    y = (rng.random(len(x)) < stats.rankdata(x) / len(x) / 2).astype(int)
    result = screen({"x": x, "y": y}, parts=5)
    assert feature(result)["auc"] == approx(metrics.roc_auc_score(y, x), abs=1e-4)
    assert feature(result)["spearman"] == approx(stats.spearmanr(x, y).statistic, abs=1e-4)
    assert rows(result, "runs")[0]["scans"] == 1
