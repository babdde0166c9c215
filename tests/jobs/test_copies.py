"""Copies of an event are one piece of evidence, and a row without a unit is a unit of its own."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

import logsieve
from tests.sparkless import assert_same_tables, feature, rows, screen

NOISE = ("id", "noise", "few")
REPEATS = {"twice": 1.0, "a fifth": 0.2}


def events(count=3_000, seed=1, days=0):
    rng = np.random.default_rng(seed)
    real, site = rng.normal(size=count), rng.integers(0, 8, count)
    columns = {
        "id": rng.integers(0, 2**40, count).astype(str),
        "noise": rng.normal(size=count),
        "few": rng.integers(0, 40, count).astype(str),
        "real": real,
        "site": site.astype(str),
        "y": (rng.random(count) < expit(real + (site - 3.5) / 4 - 1)).astype(int),
    }
    when = np.datetime64("2024-05-01") + np.arange(count) * days // count
    return columns | ({"dt": when} if days else {})


def repeated(columns, share=1.0):
    """The copies come last, as in a file that was delivered again."""
    count = len(columns["y"])
    again = np.random.default_rng(1).permutation(count)[: int(share * count)]
    return {name: np.append(values, values[again]) for name, values in columns.items()}


def run_of(result):
    [run] = rows(result, "runs")
    return run


def scans_of(result):
    return [purpose for purpose in run_of(result)["scan_purposes"] if purpose != "span"]


@pytest.mark.parametrize("share", REPEATS.values(), ids=REPEATS)
@pytest.mark.parametrize("held_out", ["nothing", "time", "unit"])
def test_noise_stays_noise_and_real_features_keep_their_gain(share, held_out):
    once = events(days=10 if held_out == "time" else 0)
    options = {"unit": "user"} if held_out == "unit" else {}
    once |= {"user": np.arange(3_000) % 700} if options else {}
    clean, copied = screen(once, **options), screen(repeated(once, share), **options)

    assert [feature(copied, name)["verdict"] for name in NOISE] == ["noise"] * 3
    assert feature(copied, "id")["gain_rows"] < 0.002
    for name in ("real", "site"):
        own, truth = feature(copied, name), feature(clean, name)
        assert own["verdict"] == "keep"
        assert own["gain"] == pytest.approx(truth["gain"], rel=0.2)
        assert 0.5 < own["gain_evidence"] / truth["gain_evidence"] < 1.1
        assert 0.7 < own["log10_p"] / truth["log10_p"] < 1.1
    assert run_of(copied)["copies"] == pytest.approx(share / (1 + share), abs=0.002)
    assert any("of the rows are copies" in warning for warning in run_of(copied)["warnings"])
    assert scans_of(copied) == (["scan", "copies"] if held_out == "nothing" else ["scan"])
    assert (scans_of(clean), run_of(clean)["copies"]) == (["scan"], 0)


def test_descriptive_measures_count_every_row():
    once = events()
    clean, copied = feature(screen(once), "real"), feature(screen(repeated(once)), "real")
    for name in ("mi", "pearson", "auc", "mean"):
        assert copied[name] == pytest.approx(clean[name])
    assert copied["chi2"] == pytest.approx(2 * clean["chi2"])


def test_copies_in_other_tasks_of_a_log_far_larger_than_the_samples_are_found_alike():
    columns = repeated(events(60_000), 0.2)
    whole, parted = (
        screen(columns, sample_rows=0),
        screen(columns, sample_rows=0, parts=7, shards=3),
    )
    assert run_of(whole)["copies"] == run_of(parted)["copies"] == pytest.approx(1 / 6, abs=0.015)
    assert_same_tables(whole, parted)
    assert [feature(whole, name)["verdict"] for name in NOISE] == ["noise"] * 3


@pytest.mark.parametrize("kind", ["continuous", "classes", "weighted", "merged", "baseline"])
def test_every_kind_of_label_allows_for_copies(kind):
    once, rng = events(), np.random.default_rng(2)
    shown = rng.integers(1, 6, 3_000)
    changes, options = {
        "continuous": ({"y": once["real"] + rng.normal(size=3_000)}, {}),
        "classes": ({"y": np.where(once["y"], "a", rng.choice(["b", "c", "d"], 3_000))}, {}),
        "weighted": ({"w": rng.exponential(size=3_000)}, {"weight": "w"}),
        "merged": (
            {"y": rng.binomial(shown, expit(once["real"])), "n": shown},
            {"clicks": "y", "impressions": "n"},
        ),
        "baseline": ({"p": expit(once["site"].astype(int) / 4 - 2)}, {"baseline": "p"}),
    }[kind]
    result = screen(repeated(once | changes), **options)
    assert [feature(result, name)["verdict"] for name in NOISE] == ["noise"] * 3
    assert feature(result, "real")["verdict"] == "keep"


def test_rows_that_differ_only_in_a_list_or_a_vector_are_told_apart():
    once, rng = events(), np.random.default_rng(3)
    for nested in (rng.integers(0, 999, (6_000, 3)), rng.normal(size=(6_000, 3))):
        differing, equal = nested.tolist(), nested[:3_000].tolist() * 2
        twice = {name: np.tile(values, 2) for name, values in once.items()}
        assert run_of(screen(twice | {"items": differing}))["copies"] == 0
        assert run_of(screen(twice | {"items": equal}))["copies"] == 0.5


def test_the_search_for_crosses_finds_none_in_copied_noise():
    rng = np.random.default_rng(4)
    once = events() | {f"c{at}": rng.integers(0, 16, 3_000).astype(str) for at in range(4)}
    result = screen(repeated(repeated(once)), search_crosses=True)
    assert "needed" not in {row["verdict"] for row in rows(result, "features")}


@pytest.mark.parametrize("null_share", [0.7, 1.0])
def test_a_row_without_a_unit_is_a_unit_of_its_own(null_share):
    columns, user = events(10_000), np.arange(10_000)
    known = screen(columns | {"user": user}, unit="user")
    holed = screen(columns | {"user": pa.array(user, mask=user < null_share * 1e4)}, unit="user")
    for name in ("real", "site"):
        assert feature(holed, name)["verdict"] == "keep"
        assert feature(holed, name)["gain"] == pytest.approx(feature(known, name)["gain"], rel=0.05)


def test_a_feature_that_marks_the_rows_without_a_unit_keeps_its_gain():
    rng = np.random.default_rng(5)
    is_guest = rng.random(10_000) < 0.5
    columns = {
        "user": pa.array(rng.integers(0, 2_000, 10_000), mask=is_guest),
        "page": np.where(is_guest, rng.integers(0, 20, 10_000), 20),
    }
    columns["y"] = (rng.random(10_000) < np.where(columns["page"] % 2, 0.7, 0.2)).astype(int)
    found = feature(screen(columns, unit="user"), "page")
    assert found["verdict"] == "keep"
    assert found["gain"] == pytest.approx(found["gain_rows"], rel=0.05)


def test_copies_without_a_unit_share_one():
    columns = repeated(
        events() | {"user": np.where(np.arange(3_000) % 3, np.nan, np.arange(3_000))}
    )
    result = screen(columns, unit="user")
    assert feature(result, "id")["verdict"] == "noise"
    assert scans_of(result) == ["scan", "copies"]


@pytest.mark.parametrize("count", [300, 3_000, 30_000])
@pytest.mark.parametrize(("levels", "width"), [(2, 12), (10, 3), (30, 2)])
def test_rows_of_few_levels_are_merely_alike_although_they_determine_the_label(
    count, levels, width
):
    values = np.random.default_rng(0).integers(0, levels, (width, count))
    columns = {f"c{at}": own for at, own in enumerate(values)}
    twins = {"twin": values[0] * 7, "coarser": values[0] // 2}
    run = run_of(screen(columns | twins | {"y": values.sum(axis=0) % 2}, sample_rows=0))
    assert (run["copies"], run["scans"]) == (0, 1)


def test_flags_that_go_together_are_merely_alike():
    rng = np.random.default_rng(0)
    party = rng.integers(0, 2, 500)
    votes = {f"v{at}": party ^ (rng.random(500) < 0.1) for at in range(20)}
    assert run_of(screen(votes | {"y": party}))["copies"] == 0


def test_the_rows_of_a_user_are_no_copies_although_their_labels_lean_one_way():
    rng, user = np.random.default_rng(0), np.arange(6_000) // 2
    y = rng.random(6_000) < expit(rng.normal(0, 3, 3_000))[user]
    result = screen({"user": user.astype(str), "income": rng.normal(size=3_000)[user], "y": y})
    assert run_of(result)["copies"] == 0
    assert feature(result, "user")["verdict"] == "keep"


def test_the_copies_among_real_order_lines_are_measured(data):
    lines = pq.read_table(data / "online-retail" / "online_retail.parquet")
    truth = lines.to_pandas().duplicated().mean()
    columns = dict(zip(lines.column_names, lines.columns, strict=True))
    columns["y"] = pc.greater(columns.pop("UnitPrice"), 3)
    result = screen(columns, time="InvoiceDate", sample_rows=0)
    assert run_of(result)["copies"] == pytest.approx(truth, rel=0.25)


def test_both_readers_find_the_same_copies_in_other_files_however_the_columns_are_divided(
    spark, tmp_path
):
    once = pa.table(events(20_000))
    pq.write_table(once, tmp_path / "first.parquet", row_group_size=6_000)
    pq.write_table(once[:4_000], tmp_path / "again.parquet")
    general = logsieve.screen(tmp_path, "y", reader="general", sample_rows=0)
    with mock.patch("logsieve.engine.readers._MOST_COLUMNS", 2):
        direct = logsieve.screen(tmp_path, "y", reader="direct", sample_rows=0, shards=3)
    assert run_of(direct)["copies"] == run_of(general)["copies"] == pytest.approx(1 / 6, abs=0.015)
    assert_same_tables(direct, general)
    assert feature(direct, "id")["verdict"] == "noise"
