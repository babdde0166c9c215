"""A killed run of release 0.1.0 may have left results aside. A run says where, and keeps them."""

import shutil

import pytest

from logsieve import InputError
from tests.jobs.nightly.warehouse import day
from tests.store.test_results import contents
from tests.store.uses import RealNights, Results, Rows


@pytest.mark.parametrize(
    ("use", "aside"), [(Results(), "out/_runs/20240101T000000Z-0a0a0a0a/old"), (Rows(), "_out.old")]
)
def test_a_result_that_was_moved_aside_is_named(tmp_path, use, aside):
    use.publish(tmp_path / aside, 1)
    before = contents(tmp_path)
    with pytest.raises(
        InputError, match=f"earlier logsieve was killed.* in file://{tmp_path / aside}"
    ):
        use.publish(tmp_path / "out", 2)
    assert contents(tmp_path) == before
    shutil.rmtree(tmp_path / aside)
    use.publish(tmp_path / "out", 2)
    assert use.version(tmp_path / "out") == 2


def test_a_stored_night_whose_tables_never_reached_out_is_named(tmp_path):
    use = RealNights()
    out = use.place(tmp_path)
    use.publish(out, 1)
    [run] = out.glob(f"_states/date={day(1)}/*")
    (run / "unpublished.json").write_text("[]")
    shutil.rmtree(out / "runs" / f"date={day(1)}")
    abandoned = run.with_name("run=000002-1000000000-killed")
    abandoned.mkdir()

    with pytest.raises(InputError, match=f"unpublished.json, and run --date {day(1)} again"):
        use.next_run(out)
    (run / "unpublished.json").unlink()
    use.publish(out, 2)
    assert use.version(out) == 2
    assert not abandoned.exists()
