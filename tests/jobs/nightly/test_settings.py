"""Which changes of the options a stored day survives."""

import pyarrow as pa
import pytest

from logsieve import InputError
from logsieve.jobs.nightly import one_date
from logsieve.jobs.nightly.earlier_days import shaping_settings
from logsieve.jobs.nightly.options import NightlySettings
from tests.jobs.nightly.warehouse import day, nightly
from tests.sparkless import rows

LOG = pa.table({"click": [0, 1, 1, 0], "x": [1.5, 2.5, 3.5, 4.5], "p": [0.1, 0.8, 0.6, 0.3]})
DAYS = {day(0): LOG, day(1): LOG}
READING = {
    "decimal": ",",
    "date_order": "dmy",
    "encoding": "latin-1",
    "sep": ";",
    "format": "csv",
    "no_header": True,
    "multiline": True,
    "not_missing": "NA",
}
# These choose what is measured, act only when a window's tables are made, or are not offered.
MAY_CHANGE = """
    features exclude cross score json_field derive categorical lists cap
    join history history_window history_refresh label_delay label_time time
    buckets top_dimensions sample_rows pairs search_crosses kept_levels
    suspect_gain suspect_share sparse_coverage noise_nats unstable_share redundant_from weak_gain
    reader master shards out report date window restate fail_on states keep notify mlflow fitted
    moved
"""


@pytest.fixture
def shaping(monkeypatch):
    """Holds the keys of the settings that the newest day was stored with."""
    keys = []

    def recorded(*arguments):
        found = shaping_settings(*arguments)
        keys[:] = found
        return found

    monkeypatch.setattr(one_date, "shaping_settings", recorded)
    return keys


def test_a_day_that_was_read_in_another_way_is_refused(tmp_path):
    nightly(DAYS, tmp_path, day(0))
    for option, value in READING.items():
        flag = "--" + option.replace("_", "-")
        with pytest.raises(InputError, match=rf"with {flag} .*--date {day(0)}\.\.{day(1)}"):
            nightly(DAYS, tmp_path, day(1), **{option: value})
    # Another spelling of the same encoding is no change.
    assert rows(nightly(DAYS, tmp_path, day(1), encoding="UTF8"), "runs")[0]["rows_used"] == 8


def test_a_day_that_did_not_record_how_it_was_read_still_merges(tmp_path, monkeypatch):
    """Release 0.1.0 stored none of these options but --not-missing."""
    with monkeypatch.context() as patch:
        patch.setattr("logsieve.jobs.nightly.earlier_days._SHAPE_READING", ["where", "not_missing"])
        nightly(DAYS, tmp_path, day(0), decimal=",")
    assert rows(nightly(DAYS, tmp_path, day(1), decimal=","), "runs")[0]["rows_used"] == 8


def test_every_option_is_stored_with_the_day_or_known_to_be_harmless(tmp_path, shaping):
    """A new option fails here until it is added to `earlier_days.py`, or to `MAY_CHANGE`."""
    nightly(DAYS, tmp_path, day(0), score="p")
    offered = set(NightlySettings.model_fields) - NightlySettings.not_offered
    assert offered - set(shaping) == set(MAY_CHANGE.split())
    assert {"categorical x", "lists x", "cap x", "missing x"} <= set(shaping)
