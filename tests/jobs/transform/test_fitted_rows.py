"""A row that took part in the fit gets a woe and a target that were made without it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import logsieve
from logsieve import InputError
from logsieve.transform import apply, fit, load

STEPS = [{"op": "target", "columns": "user"}, {"op": "woe", "columns": ["user", "x"]}]
MADE = ["user_target", "user_woe", "x_woe"]
START = pd.Timestamp("2024-05-01")


def drawn(seed, rows=15_000, levels=6_000):
    """The label is random. Each log numbers its rows from 0."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "user": np.char.add("u", rng.integers(0, levels, rows).astype(str)),
            "x": rng.normal(size=rows),
            "note": rng.choice(["a", "NA", "", None], rows),
            "is_new": rng.random(rows) < 0.5,
            "y": rng.integers(0, 2, rows),
        }
    )


def made(rows, fitted, path=None, **options):
    """The new columns in the order of the rows, which are given an extra column for that."""
    rows = rows.assign(place=np.arange(len(rows)))
    if path:
        rows.to_csv(path, index=False)
    frame = apply(path or rows, fitted, **options).toPandas()
    return frame.sort_values("place")[frame.columns.intersection(MADE)].to_numpy(float)


def served(rows, fitted):
    model = load(fitted)
    return model.transform(rows)[model.columns].to_numpy()


def assert_no_leak(labels, values, within=0.02):
    for column in values.T:
        assert roc_auc_score(labels, column) == pytest.approx(0.5, abs=within)


@pytest.fixture(scope="module")
def train():
    return drawn(0)


@pytest.fixture(scope="module")
def fitted(spark, train, tmp_path_factory):
    fit(train, STEPS, label="y", out=(out := tmp_path_factory.mktemp("rows") / "fit"))
    return out


@pytest.fixture(scope="module")
def whole(train, fitted):
    return made(train, fitted)


def test_a_random_label_does_not_leak(train, fitted, whole):
    assert roc_auc_score(train.y, served(train, fitted)[:, 0]) > 0.8
    assert_no_leak(train.y, whole)
    # A tree would undo leaving one row out, which gives a level's clicks the lower of two values.
    assert whole[:, 0].std() > 0.01
    assert pd.Series(whole[:, 0]).groupby([train.user, train.y]).nunique().max() > 1


def test_a_part_among_new_rows_in_another_order_and_format(train, fitted, whole, tmp_path):
    part = train.sample(3_000, random_state=0)
    # These equal rows of the fit in all but one column.
    new = pd.concat([drawn(1, 2_000), train[:500].assign(id=-1), train[:500].assign(x=0.5)])
    mixed = pd.concat([part, new]).drop(columns="y").iloc[:, ::-1]
    expected = np.vstack([whole[part.index], served(new, fitted)])
    assert_allclose(made(mixed, fitted, tmp_path / "mixed.csv"), expected)


def test_rows_that_lost_columns_or_precision(train, fitted, whole):
    narrow = train[["user", "x"]].astype({"x": "float32"})
    assert_allclose(made(narrow, fitted)[:, :2], whole[:, :2])


def test_the_user_may_say_whose_rows_they_are(train, fitted):
    assert_allclose(made(train[:99], fitted, out_of_fold=False), served(train[:99], fitted))
    with pytest.raises(InputError, match="no row of the input took part in the fit"):
        apply(train.assign(x=train.x + 1), fitted, out_of_fold=True)


def test_an_input_without_rows_holds_none_of_the_fits(train, fitted):
    assert apply(train, fitted, where="id < 0").count() == 0


def test_serving_reads_nothing_of_the_rows(train, fitted, tmp_path):
    copy = shutil.copytree(fitted, tmp_path / "copy")
    next((copy / "held_out").glob("*.parquet")).unlink()
    with pytest.raises(InputError, match="the files in held_out are not the fit's"):
        apply(train, copy)
    shutil.rmtree(copy / "held_out")
    assert_allclose(served(train, copy), served(train, fitted))
    with pytest.raises(InputError, match="lacks the folder held_out"):
        apply(train, copy)


@pytest.mark.parametrize(
    ("columns", "repeated"), [(["id", "user", "y"], 0.3), (["user", "y"], 1)], ids=["some", "all"]
)
def test_copies_of_a_row_share_a_fold(spark, train, columns, repeated):
    log = pd.concat([train, train.sample(frac=repeated, random_state=0)])[columns]
    values = made(log, fit(log, STEPS[:1], label="y"))
    assert_no_leak(log.y, values)
    assert (pd.Series(values[:, 0]).groupby(log.index).nunique() == 1).all()


def test_rows_that_are_merely_alike(spark, train, tmp_path):
    log, new, out = train[["user", "y"]], drawn(1)[["user", "y"]], tmp_path / "fit"
    fit(log, STEPS[:1], label="y", out=out)
    assert_no_leak(log.y, made(log, out))
    assert_no_leak(log.y[::2], made(log[::2], out), within=0.03)
    assert_no_leak(log.y, made(log[["user"]], out))
    with pytest.warns(UserWarning, match="cannot be told from new ones"):
        assert_allclose(made(new, out), served(new, out))


def test_a_table_of_few_levels_keeps_its_signal(spark):
    rng = np.random.default_rng(0)
    site = rng.integers(0, 8, 4_000)
    log = pd.DataFrame({"user": site, "y": (rng.random(4_000) < (site + 1) / 10).astype(int)})
    values = made(log, fit(log, STEPS[:1], label="y"))[:, 0]
    assert_allclose(pd.Series(values).groupby(site).mean(), log.y.groupby(site).mean(), atol=0.02)
    assert len(set(values)) == 8 * 5


def test_rows_without_a_unit_are_dealt_apart_and_those_without_a_label_are_new(spark, tmp_path):
    log = drawn(2, 2_000, 5).assign(visitor=np.nan, y=lambda log: log.y.where(log.id >= 100))
    fit(log, STEPS[:1], label="y", unit="visitor", out=tmp_path / "fit")
    values = made(log, tmp_path / "fit")
    assert len(np.unique(values[100:])) > 20
    assert_allclose(values[:100], served(log[:100], tmp_path / "fit"))


def test_a_wide_log_is_known_by_its_most_telling_columns(spark, train):
    log = pd.concat([pd.DataFrame(0, train.index, range(40)).add_prefix("flag"), train], axis=1)
    held = fit(log[:500], STEPS[:1], label="y")._fitted.pipeline.held_out
    assert held.columns[:3] == ["user", "id", "x"]
    assert len(held.columns) == 16


def from_earlier(log, days_back):
    """The smoothed mean of the user's rows that are at least so many days older."""
    values = pd.Series(np.nan, log.index)
    for day, own in log.groupby(days := log.ts.dt.floor("D")):
        if len(past := log[days <= day - pd.Timedelta(days=days_back)]):
            sums = past.groupby("user").y.agg(["sum", "size"]).reindex(own.user, fill_value=0)
            values[own.index] = ((sums["sum"] + 20 * past.y.mean()) / (sums["size"] + 20)).values
    return values


@pytest.mark.parametrize(("delay", "days_back"), [(None, 1), ("1h", 2)])
def test_with_a_time_a_row_sees_only_earlier_labels(spark, tmp_path, delay, days_back):
    rng, out = np.random.default_rng(3), tmp_path / "fit"
    log = drawn(3, 3_000, 200).assign(ts=START + pd.to_timedelta(rng.random(3_000) * 12, "D"))
    log.loc[::50, "user"] = None
    earlier, later = (log[(log.ts.dt.day <= 10) == wanted] for wanted in (True, False))
    fitted = fit(earlier, STEPS, label="y", label_delay=delay, out=out)
    assert "earlier periods of 'ts'" in repr(fitted)
    values = made(pd.concat([earlier, later]), out, tmp_path / "log.csv")
    assert_allclose(
        values[: len(earlier), 0], from_earlier(earlier.fillna({"user": ""}), days_back)
    )
    assert not values[: len(earlier)][earlier.ts.dt.day == 1, 1:].any()
    assert_allclose(values[len(earlier) :], served(later, out))


def test_the_screen_holds_the_rows_out(train, fitted):
    result = logsieve.screen(train, "y", fitted=fitted, features="user_*")
    assert set(result.features.verdict) == {"noise"}
