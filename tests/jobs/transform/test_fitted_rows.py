"""`apply` warns when woe or target meets the rows of its own fit, and only then."""

import warnings

import pyarrow as pa
import pytest

import logsieve
from logsieve.columns.spec import Column
from logsieve.jobs.transform.fit.task import CHECKSUM, FitJob

SITE, LABEL = Column("site", "site", "text"), Column("y", "y", "integer")


def checksum(sites, labels, label=LABEL):
    job = FitJob([], hashed={SITE: True, label: False})
    return job.accumulate(pa.table({"site": sites, "y": labels})).by_label[0].tally.noted[CHECKSUM]


def test_the_checksum_follows_the_rows_and_not_their_order_or_format():
    whole = checksum(["a", "b", None], [0, 1, None])
    assert checksum([None, "b"], [float("nan"), 1.0]) + checksum(["a"], [-0.0]) == whole
    as_text = Column("y", "y", "integer", from_text=True, missing=("NA",))
    assert checksum(["a", "b", None], ["0", "1.0", "NA"], as_text) == whole
    assert checksum(["a", "b", None], [1, 0, None]) != whole


def leaks(data, fitted, **options):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        logsieve.transform.apply(data, fitted, **options)
    return [str(one.message) for one in raised if "rows of the fit" in str(one.message)]


@pytest.fixture(scope="module")
def fitted(spark, table):
    steps = [{"op": "cross", "columns": "site,ad", "name": "pair"}]
    steps.append({"op": "target", "columns": "pair"})
    return logsieve.transform.fit(table, steps, label="y", unit="id", where="id < 400")


def test_the_rows_of_the_fit_are_recognised(fitted, table):
    assert leaks(table, fitted) == [
        "The input holds the rows of the fit, so each row's own label leaks into 'pair_target'. "
        "To train a model on these rows, apply with --out-of-fold."
    ]
    # Filtered already, in another order, and without the column of the filter.
    assert leaks(table[:400][::-1].drop(columns="id"), fitted)
    assert not leaks(table, fitted, out_of_fold=True)


def test_other_rows_raise_no_alarm(fitted, table):
    assert not leaks(table[400:], fitted)
    assert not leaks(table.drop(columns="y"), fitted)
    # As many rows, with the same ids, levels and number of clicks.
    assert not leaks(table[:400].assign(y=table.y[:400].to_numpy()[::-1]), fitted)
