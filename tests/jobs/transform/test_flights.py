"""The screen's transforms, all by default, make a model that is better on later months."""

import pytest

import logsieve
from tests.bench import real_logs

KNOWN = [*real_logs.SCHEDULE, *real_logs.WEATHER, "tailnum", "flight", "weekday", "day", "month"]


def later_losses(folder, every=1, share=real_logs.EARLIER_SHARE):
    """Return the log loss with the fit's columns and with the schedule alone, and those columns."""
    paths, config = [folder / "earlier.parquet", folder / "later.parquet"], folder / "steps.yaml"
    for path, rows in zip(paths, real_logs.flights().split(share), strict=True):
        rows[::every][["ts", "late", *KNOWN]].to_parquet(path, index=False, coerce_timestamps="us")
    logsieve.screen(paths[0], "late", write_transforms=config)
    fitted = logsieve.transform.fit(paths[0], config=config)
    earlier, later = (logsieve.transform.apply(path, fitted).toPandas() for path in paths)
    ours, schedule = (
        real_logs.later_losses(earlier, later, "late", features).mean()
        for features in (fitted.columns, real_logs.SCHEDULE)
    )
    return ours, schedule, fitted.columns


@pytest.mark.slow
def test_the_suggested_transforms_beat_the_schedule(spark, tmp_path):
    ours, schedule, columns = later_losses(tmp_path, every=6)
    assert "carrier_woe" in columns
    assert "time: ts" in (tmp_path / "steps.yaml").read_text()
    assert ours < 0.98 * schedule
