"""A verdict and its reason must agree with the rest of the run's evidence."""

import shlex

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx
from scipy.special import expit

import logsieve
from logsieve.sources.lineage import Reach, made_from, trace
from logsieve.sources.sql.derive import with_derived
from logsieve.sources.typed import typed_log
from tests.jobs.select.planted import select, steps
from tests.sparkless import feature, rows, screen

N = 6_000


def verdicts(result, segment=None):
    return {row["feature"]: row["verdict"] for row in rows(result, "features", segment=segment)}


def run_record(result):
    [run] = rows(result, "runs")
    return run


@pytest.fixture(scope="module")
def xor():
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(0, 2, N), rng.choice(["l", "r"], N), rng.normal(size=N)
    y = rng.random(N) < expit(2 * (a ^ (b == "l")) + 0.5 * x - 1)
    return {"a": a, "b": b, "x": x, "idle": rng.normal(size=N), "y": y}


@pytest.mark.parametrize("options", [{"search_crosses": True}, {"cross": ["a,b", "idle,x"]}])
def test_the_parents_of_a_found_or_kept_cross_are_needed(xor, options):
    result = screen(xor, **options)
    found = verdicts(result)
    assert [found[name] for name in ("a", "b", "x", "idle")] == [
        "needed",
        "needed",
        "keep",
        "noise",
    ]
    assert feature(result, "a")["why"].startswith(("The cross a*b needs", "The cross b*a needs"))
    assert "matter as parts of a cross" in repr(result)
    assert "as parts of a cross" in result._repr_html_()


def test_a_cross_that_is_already_screened_is_not_suggested(xor):
    result = screen(xor, search_crosses=True, cross="b,a")
    assert "Try crossing" not in repr(result)
    assert "Try crossing" not in result._repr_html_()


def test_a_pair_with_a_suspect_makes_nothing_needed(xor):
    leak = np.where(np.arange(N) % 2, 5, xor["y"] * 2 + 2) + np.arange(N) % 2 * xor["a"]
    result = screen(xor | {"a": leak}, search_crosses=True)
    assert any(row["interaction_gain"] for row in rows(result, "feature_pairs", feature_b="b"))
    assert (verdicts(result)["a"], verdicts(result)["b"]) == ("suspect", "noise")


@pytest.mark.parametrize("nested", [{}, {"tags": [["p", "q"]] * N}])
def test_select_chooses_a_cross_that_its_search_found(xor, nested):
    result = select(xor | nested, method=["gain", "mrmr"], top=2, search_crosses=True)
    assert steps(result) == ["a*b", "x"] * 2
    assert [verdicts(result)[name] for name in ("a*b", "a", "b")] == ["keep", "needed", "needed"]
    assert run_record(result)["scan_purposes"].count("crosses") == 1
    assert feature(result, "a*b")["gain"] == approx(
        feature(screen(xor, cross="a,b"), "a*b")["gain"]
    )


def test_select_searches_over_a_baseline_and_scans_again_only_for_a_new_cross(xor):
    columns = xor | {"p": expit(0.5 * xor["x"])}
    result = select(columns, top=1, search_crosses=True, baseline="p")
    assert steps(result) == ["a*b"]
    assert run_record(result)["scan_purposes"] == ["recalibrate", "scan", "crosses"]
    named = select(xor, top=1, search_crosses=True, cross="b,a")
    assert (steps(named), run_record(named)["scans"]) == (["b*a"], 1)


def test_why_names_the_encoding_that_a_gain_assumes():
    rng, size = np.random.default_rng(1), 40_000
    site, few = rng.integers(0, 150, size), rng.integers(0, 3, size)
    line, wave = rng.normal(size=size), rng.uniform(0, 19, size)
    logit = rng.normal(size=150)[site] + few / 2 + line / 2 + np.cos(wave) - 4.5
    columns = {"site": site, "few": np.array(list("pqr"))[few], "line": line, "wave": wave}
    columns["name"] = np.char.add("n", rng.integers(0, 150, size).astype(str))
    logit += np.char.endswith(columns["name"], "7")
    result = screen(columns | {"y": rng.random(size) < expit(logit)})
    why = {row["feature"]: row["why"] for row in rows(result, "features", verdict="keep")}
    assert "assumes target encoding" in why["name"]
    assert "target encoding if it is an id" in why["site"]
    assert "assumes buckets" in why["wave"]
    assert "assumes" not in why["few"] + why["line"]


@pytest.mark.parametrize(
    ("values", "options", "advice"),
    [
        (["1.5", "-2", "3e2", " 4 ", "NA", None], {}, "'x_double=try_cast(x as double)'"),
        (["2024-01-01", "2024-01-02 10:30", "2024-02-03"], {}, "try_cast(x as timestamp)"),
        (["1.5", "2", "3"], {"categorical": "x"}, None),
        (["00501", "02134", "01002"], {}, None),
        (["1", "2", "3", "few", "many"], {}, None),
        (["0", "1"], {}, None),
    ],
)
def test_numbers_held_as_strings_get_a_warning(values, options, advice):
    result = screen({"x": values * 4, "y": [0, 1] * 2 * len(values)}, **options)
    warnings = run_record(result)["warnings"]
    assert feature(result)["kind"] == "category"
    if advice:
        assert advice in warnings[0]
        assert advice in feature(result)["why"]
    else:
        assert warnings == []


def test_the_advised_flag_reads_the_numbers(spark, tmp_path):
    prices = ["1.5", "2.5", " 3.5", "4.5", "NA", "3"]
    columns = {"unit.price $": prices, "s": [{"v": p} for p in prices], "y": [0, 1] * 3}
    columns["m"] = pa.array([[('a"\\', p)] for p in prices], pa.map_(pa.string(), pa.string()))
    columns["n"] = pa.array([[(7, p)] for p in prices], pa.map_(pa.int32(), pa.string()))
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    warnings = run_record(logsieve.screen(tmp_path / "log.parquet", "y"))["warnings"]
    derive = [shlex.split(w.partition("--derive")[2].rpartition(", or")[0])[0] for w in warnings]
    result = logsieve.screen(tmp_path / "log.parquet", "y", derive=derive)
    assert [row["mean"] for row in rows(result, "features", kind="number")] == [3.0] * 4


BY_USER = "partition by user order by ts"
EARLIER = f"({BY_USER} rows between unbounded preceding and 1 preceding)"
LEAKS = {
    "direct": "ts * `CLICK`",
    "indirect": "direct + 1",
    "whole": "avg(click) over (partition by user)",
    "running": f"sum(click) over ({BY_USER})",
    "to_zero": f"sum(click) over ({BY_USER} rows between 3 preceding and 0 preceding)",
    "next": f"lead(click) over ({BY_USER})",
    "lag_zero": f"lag(click, 0) over ({BY_USER})",
    "lag_of_whole": f"lag(whole) over ({BY_USER})",
    "keyed": "lag(ts) over (partition by click order by ts)",
    "mixed": f"lag(click) over ({BY_USER}) + click",
    "star": "hash(*)",
    "back_ahead": f"lag(click, -1) over ({BY_USER})",
    "packed": "named_struct('c', click)",
    "unpacked": "packed.c",
}
SAFE = {
    "plain": "ts + 1 /* click */ -- click",
    "quoted": "concat(user, 'click)', \"over (click\")",
    "volume": "count(*) over (partition by user)",
    "previous": f"lag(click) over ({BY_USER})",
    "past": f"coalesce(sum(click) over {EARLIER}, 0) / (1 + count(click) over {EARLIER})",
    "past_of_direct": f"last(direct) ignore nulls over {EARLIER}",
    "past_of_running": f"lag(running) over ({BY_USER})",
    "by_range": f"sum(click) over ({BY_USER} range between 20 preceding and 10 preceding)",
    "hour_before": "sum(click) over (partition by user order by cast(ts as timestamp) "
    "range between unbounded preceding and interval 1 hour preceding)",
    "of_safe": "previous * 2",
}


def test_which_expressions_read_their_own_label(spark):
    log = typed_log(spark.sql("select 1 click, 'u' user, 5L ts"))
    derive = [f"{name}={sql}" for name, sql in (LEAKS | SAFE).items()]
    derived = with_derived(log, derive).derived
    assert made_from("click", derived) == LEAKS.keys()
    windowed = [name for name in SAFE if derived[name].has_window]
    assert windowed == list(SAFE)[2:]

    derived = with_derived(log, ["y=click > 0", "z=click + ts", "t=ts * 2"]).derived
    assert made_from("y", derived) - {"y"} == {"click", "z"}
    assert made_from("z", derived) == set()


def test_sql_that_only_spark_can_parse_counts_as_reading_what_it_names():
    names = ["where", "click", "ts"]
    assert trace("where + lag(click) over (order by 1)", names, {}).reads == dict.fromkeys(
        names[:2], Reach.LATER
    )


def test_no_job_keeps_a_feature_made_from_its_label(spark, tmp_path):
    rng = np.random.default_rng(3)
    user, x = rng.integers(0, 600, 3_000), rng.normal(size=3_000)
    columns = {"user": user, "ts": np.arange(3_000), "x": x, "dt": ["2024-05-01"] * 3_000}
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table(columns | {"click": (rng.random(3_000) < expit(x - 1)) * 1}), path)
    derive = ["r=avg(click) over (partition by user)", f"past=avg(click) over {EARLIER}"]
    options = {"derive": derive, "features": "r,past,x", "cross": "r,x", "unit": "user"}
    night = {"date": "2024-05-01", "date_column": "dt", "out": tmp_path / "out"}

    chosen = logsieve.select(path, "click", top=4, **options)
    assert steps(chosen) == ["x", "past"]
    screened = logsieve.screen(path, "click", **options)
    assert feature(screened, "r")["gain"] < 0.5  # No threshold on the gain would catch it.
    for result in (chosen, screened, logsieve.nightly(path, "click", **options, **night)):
        assert verdicts(result) == {"r": "suspect", "r*x": "suspect", "x": "keep", "past": "noise"}
        assert sum("The label leaks into" in w for w in run_record(result)["warnings"]) == 1
