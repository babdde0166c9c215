"""One random table gives the same results from every job, however it is saved or passed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import logsieve
import logsieve.transform
from tests import sparkless
from tests.sparkless import rows

FLOATS = ["price", "rate", "w", "old", "new"]
READING = {"label": "y", "weight": "w", "missing": "-999.9"}
FEATURES = {"features": "price,rate,count,site", **READING}
MODELS = {"score": ["old", "new"], "threshold": 0.7, **READING}
STEPS = [
    {"op": "woe", "columns": ["rate", "site"]},
    {"op": "bin", "columns": ["price"]},
    {"op": "impute", "columns": ["price"]},
]
# A text file's column may be given another `type` than a typed one.
NOT_COMPARED = {"run_id", "type"}


def random_log(seed, size=400):
    """Short decimals that no float32 holds exactly, with ties, gaps and a missing marker."""
    rng = np.random.default_rng(seed)
    rate, site = rng.choice([0.1, 0.3, 0.7, 0.9], size), rng.integers(0, 5, size)
    price = rng.lognormal(1, 0.7, size).round(2)
    chance = 1 / (1 + np.exp(1 - 3 * rate - site / 3 + np.log(price)))
    gap = rng.random(size)
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "dt": "2024-05-01",
            "y": (rng.random(size) < chance).astype(int),
            "w": rng.choice([0.1, 0.7, 1.3, -999.9], size, p=[0.3, 0.3, 0.38, 0.02]),
            "price": np.where(gap < 0.05, np.nan, np.where(gap < 0.1, -999.9, price)),
            "rate": rate,
            "count": rng.poisson(2, size),
            "site": [f"s{one}" for one in site],
            "old": np.clip(chance + rng.normal(0, 0.2, size), 0.1, 0.9).round(1),
            "new": np.clip(chance, 0.01, 0.99).round(2),
        }
    )


def narrowed(log):
    return log.astype(dict.fromkeys(FLOATS, np.float32))


def assert_same(result, expected):
    """A float32 feature's moments are those of its own bits, so they agree to about 7 digits."""
    assert result.tables.keys() == expected.tables.keys()
    for table in expected.tables.keys() - {"runs"}:
        for row, wanted in zip(rows(result, table), rows(expected, table), strict=True):
            for column in row.keys() - NOT_COMPARED:
                value = wanted[column]
                is_bound = column in ("lower", "upper", "min", "max", "threshold")
                if value and isinstance(value, float | dict) and column != "undefined":
                    value = value if is_bound else approx(value, rel=1e-5, abs=1e-6)
                elif value == 0:
                    value = approx(0, abs=1e-9)
                assert row[column] == value, (table, column, row)


JOBS = {
    "screen": (logsieve.screen, FEATURES),
    "select": (logsieve.select, {"method": ["mrmr", "gain"], "top": 3, **FEATURES}),
    "evaluate": (logsieve.evaluate, MODELS),
    "diversity": (logsieve.diversity, MODELS),
}


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("job", JOBS)
def test_float32_agrees_with_float64(job, seed):
    function, options = JOBS[job]
    log = random_log(seed)
    narrow, wide = (sparkless.run(function, one, **options) for one in (narrowed(log), log))
    assert_same(narrow, wide)


@pytest.fixture(scope="module")
def results(spark, tmp_path_factory):
    """Return a function that runs a job on one form of the table, and remembers the result."""
    folder, log = tmp_path_factory.mktemp("formats"), random_log(0)
    for name in ("csv", "float32"):
        (folder / name).mkdir()
    for number, part in enumerate([log[:150], log[150:]]):
        part.to_csv(folder / "csv" / f"{number}.csv", index=False, float_format="%.3f")
        narrowed(part).to_parquet(folder / "float32" / f"{number}.parquet", index=False)
    log.to_parquet(folder / "float64.parquet", index=False)
    forms = {"csv": folder / "csv", "float32": folder / "float32", "pandas": narrowed(log)}
    forms["float64"] = folder / "float64.parquet"
    fitted = cache(lambda form: logsieve.transform.fit(forms[form], STEPS, **READING))

    @cache
    def run(job, form):
        if job == "nightly":
            night = {"date": "2024-05-01", "date_column": "dt", "out": folder / f"out-{form}"}
            return logsieve.nightly(forms[form], **night, **FEATURES | MODELS)
        if job == "transform":
            # Fitted on one form and applied to the next, as training and serving would.
            other = [*forms, "csv"][list(forms).index(form) + 1]
            source = form if form == "float64" else other
            applied = logsieve.transform.apply(forms[source], fitted(form), missing="-999.9")
            added = [name for name in applied.columns if name not in log.columns]
            return np.array(applied.orderBy("id").select(*added).collect(), float)
        function, options = JOBS[job]
        return function(forms[form], **options)

    return run


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["csv", "float32", "pandas"])
@pytest.mark.parametrize("job", [*JOBS, "nightly", "transform"])
def test_every_form_agrees_with_one_float64_file(spark, results, job, form):
    """The float32 files take the direct reader, and the float32 DataFrame the general one."""
    found, expected = results(job, form), results(job, "float64")
    if job == "transform":
        assert expected.shape == (400, 4)
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    else:
        assert_same(found, expected)


def test_sql_sees_a_float32_as_it_is_written(spark):
    log = narrowed(random_log(0))
    result = logsieve.screen(log, "y", features="rate", where="rate >= 0.7")
    assert sparkless.feature(result, "rate")["min"] == 0.7
