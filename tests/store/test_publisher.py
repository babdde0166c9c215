"""Kills, stalls and rival runs at every step of the protocol, for every use of it."""

import errno
import itertools
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest

from logsieve import InputError, session
from logsieve.errors import WriteError
from logsieve.store import publisher
from logsieve.store.catalog import TableCatalog
from logsieve.store.directories import Directory
from logsieve.store.folders import LocalFolder
from tests.jobs.nightly.warehouse import day
from tests.store.memory_catalog import Frame, MemoryCatalog
from tests.store.uses import Catalog, Fit, Nights, RealNights, Results, Rows

USES = {
    "results": Results(),
    "nights": Nights(),
    "catalog": Catalog(),
    "fit": Fit(),
    "rows": Rows(),
}
ONE_OFF = ["results", "catalog", "fit", "rows"]
# How many steps a run may take before it is the other's turn.
IN_LOCKSTEP, OVERTAKING = 0, 10_000
CHANGES = [(LocalFolder, name) for name in ("write", "move", "delete")]
CHANGES.append((MemoryCatalog, "change"))
LISTINGS = [(Directory, "_entries"), (TableCatalog, "_entries")]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _descriptor: None)


@pytest.fixture(params=USES)
def use(request, monkeypatch):
    monkeypatch.setattr(session, "frame_of", lambda _spark, table: Frame(table))
    return USES[request.param]


@pytest.fixture
def clock(monkeypatch):
    """Time passes only while a run sleeps, and no heartbeat falls within a test."""
    clock = SimpleNamespace(now=0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + 10 * seconds)
    monkeypatch.setattr(publisher, "time", clock)
    monkeypatch.setattr(publisher, "LEASE_SECONDS", 3_600)
    ids = random.Random(0)
    seeded = SimpleNamespace(uuid4=lambda: uuid.UUID(int=ids.getrandbits(128)))
    monkeypatch.setattr(publisher, "uuid", seeded)
    return clock


@contextmanager
def before_each(methods, action):
    def preceded(method):
        return lambda *arguments: (action(), method(*arguments))[1]

    with ExitStack() as patches:
        for owner, name in methods:
            patches.enter_context(mock.patch.object(owner, name, preceded(getattr(owner, name))))
        yield


def act_like_a_disk(monkeypatch):
    """A rename is atomic, but a write can be cut off halfway."""
    write = LocalFolder.write

    def in_halves(folder, path, content):
        write(folder, path, content[: len(content) // 2])
        folder.delete("nothing")  # One more step at which to be killed.
        write(folder, path, content)

    monkeypatch.setattr(LocalFolder, "write", in_halves)


def act_like_s3(monkeypatch):
    """A file appears whole, but a rename copies and deletes the files one by one."""
    delete = LocalFolder.delete

    def move(folder, source, target):
        assert not folder.exists(target)
        if not folder.is_directory(source):
            folder.write(target, folder.read(source))
        for name in folder.names(source):
            move(folder, f"{source}/{name}", f"{target}/{name}")
        folder.delete(source)

    def one_by_one(folder, path):
        for name in folder.names(path):
            folder.delete(f"{path}/{name}")
        delete(folder, path)
        folder.delete_if_empty(path.rpartition("/")[0] or "nothing")

    monkeypatch.setattr(LocalFolder, "move", move)
    monkeypatch.setattr(LocalFolder, "delete", one_by_one)


@pytest.mark.parametrize("storage", [act_like_a_disk, act_like_s3])
def test_a_run_killed_at_any_step_leaves_one_whole_result(
    use, storage, clock, tmp_path, monkeypatch
):
    """A copy of OUT, taken before a change, is what a kill at that moment leaves."""
    storage(monkeypatch)
    out, killed = use.place(tmp_path / "first"), []
    use.publish(out, 1)
    use.add_foreign(out)
    with before_each(CHANGES, lambda: killed.append(use.copy(out, tmp_path / str(len(killed))))):
        use.publish(out, 2)

    outcomes = []
    for remains in killed:
        at_first, start = use.version(remains), clock.now
        use.next_run(remains)
        outcomes.append((at_first, use.version(remains)))
        assert clock.now - start < 2 * publisher.LEASE_SECONDS
        assert use.has_foreign(remains)
        assert use.leftovers(remains) == []
    assert [pair for pair, _ in itertools.groupby(outcomes)] == [(1, 1), (1, 2), (None, 2), (2, 2)]


def test_the_night_after_a_killed_one_builds_on_the_day_that_out_shows(clock, tmp_path):
    use, killed = RealNights(), {}
    out = use.place(tmp_path / "first")
    use.publish(out, 1)

    def keep_one_of_each_phase():
        has_committed = any(out.glob("_publishing/commit_*"))
        phase = (has_committed, (out / "runs" / f"date={day(1)}").exists())
        if phase not in killed:
            killed[phase] = use.copy(out, tmp_path / str(len(killed)))

    with before_each(
        [(LocalFolder, "move"), (Directory, "_require_claim")], keep_one_of_each_phase
    ):
        use.publish(out, 2)
    outcomes = []
    for remains in killed.values():
        at_first = use.version(remains)
        use.next_run(remains)
        outcomes.append((at_first, use.version(remains)))
    assert outcomes == [(1, 1), (1, 2), (None, 2)]


@pytest.mark.parametrize("use", ONE_OFF, indirect=True)
def test_a_killed_first_run_needs_no_overwrite_unless_it_committed(use, clock, tmp_path):
    out, killed, versions = use.place(tmp_path / "first"), [], []
    with before_each(CHANGES, lambda: killed.append(use.copy(out, tmp_path / str(len(killed))))):
        use.publish(out, 1, overwrite=False)
    for remains in killed:
        assert use.version(remains) in (None, 1)
        message = attempt(use, remains, 2, overwrite=False)
        versions.append(use.version(remains))
        assert ("already exists" in message) == (versions[-1] == 1)
        assert use.leftovers(remains) == []
    assert [version for version, _ in itertools.groupby(versions)] == [2, 1]


def attempt(use, out, version, overwrite):
    """Return the message of a refusal, or "" if the run published."""
    try:
        use.publish(out, version, overwrite)
    except (InputError, WriteError) as refusal:
        return str(refusal)
    return ""


class Turns:
    """Runs two threads, one at a time. The first has a head start, and then they alternate."""

    def __init__(self, head_start, stride):
        self.left, self.stride = head_start, stride
        self.changed, self.queue = threading.Condition(), []
        self.overlapped = False

    def step(self):
        self.left -= 1
        if self.left < 0:
            self.switch()

    def switch(self, *_):
        self.left = self.stride
        self.overlapped |= len(self.queue) == 2
        with self.changed:
            self.queue.append(self.queue.pop(0))
            self.changed.notify_all()
            me = self.queue[-1]
            assert self.changed.wait_for(lambda: self.queue[0] is me, timeout=60)

    def run(self, *jobs):
        def in_turn(job):
            with self.changed:
                assert self.changed.wait_for(lambda: self.queue[0] is job, timeout=60)
            try:
                return job()
            finally:
                with self.changed:
                    self.queue.remove(job)
                    self.changed.notify_all()

        self.queue = list(jobs)
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(in_turn, jobs))


@pytest.mark.parametrize(
    ("use", "overwrite", "stride"),
    [
        ("nights", True, IN_LOCKSTEP),
        ("nights", True, OVERTAKING),
        *itertools.product(ONE_OFF, [False, True], [IN_LOCKSTEP, OVERTAKING]),
    ],
    indirect=["use"],
)
def test_two_runs_at_any_interleaving_end_with_one_whole_result(
    use, overwrite, stride, clock, tmp_path
):
    first = use.place(tmp_path / "first")
    if overwrite:
        use.publish(first, 1)
    winners = set()
    for head_start in itertools.count():
        out, turns = use.copy(first, tmp_path / str(head_start)), Turns(head_start, stride)
        clock.sleep = turns.switch
        with before_each(CHANGES + LISTINGS, turns.step):
            jobs = [lambda v=v, out=out: attempt(use, out, v, overwrite) for v in (2, 3)]
            messages = dict(zip((2, 3), turns.run(*jobs), strict=True))
        winner = use.version(out)
        winners.add(winner)
        assert messages.pop(winner) == ""
        [other] = messages.values()
        if not overwrite:
            assert "already exists" in other
        else:
            assert other == "" or "A later run" in other
        assert use.leftovers(out) == []
        if not turns.overlapped:
            break
    assert winners == {2, 3} or stride == IN_LOCKSTEP


def test_a_run_that_stalls_at_any_step_is_overtaken_and_stops(use, clock, tmp_path):
    first, messages = use.place(tmp_path / "first"), []
    use.publish(first, 1)
    for stall_at in itertools.count():
        out, steps = use.copy(first, tmp_path / str(stall_at)), itertools.count()

        def stall(out=out, steps=steps, stall_at=stall_at):
            if next(steps) == stall_at:
                use.publish(out, 3)

        with before_each(LISTINGS, stall):
            messages.append(attempt(use, out, 2, overwrite=True))
        assert use.leftovers(out) == []
        if next(steps) <= stall_at:
            break
        assert use.version(out) in ((3,) if messages[-1] else (2, 3))
    assert any("another run has taken over" in message for message in messages)
    assert all("taken over" in one or "A later run" in one for one in messages if one)


@pytest.mark.parametrize("use", ["results", "catalog", "rows"], indirect=True)
def test_a_refused_run_touches_nothing(use, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "LEASE_SECONDS", 3)
    out, me = use.place(tmp_path), threading.current_thread()
    use.publish(out, 1)

    def forbid():
        assert threading.current_thread() is not me  # The other run's heartbeat may write.

    with before_each(CHANGES, forbid):
        assert "already exists" in attempt(use, out, 3, overwrite=False)
    working = use.publisher(out, 2, overwrite=True)
    with working.publishing():
        use.stage(working, 2)
        with before_each(CHANGES, forbid):
            assert "Another run is writing" in attempt(use, out, 3, overwrite=True)
    assert use.version(out) == 2
    assert use.leftovers(out) == []


def test_runs_that_take_turns_publish_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "LEASE_SECONDS", 3)
    use, inside, start = USES["results"], [], threading.Barrier(6)

    def publish(version):
        one = use.publisher(tmp_path / "out", version, overwrite=True)
        one.takes_turns = True
        start.wait()
        with one.publishing():
            inside.append(version)
            time.sleep(0.7 if version == 0 else 0.02)  # Long enough for a heartbeat.
            use.stage(one, version)
            inside.append(version)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(publish, range(6)))
    assert inside[::2] == inside[1::2]
    assert sorted(inside[::2]) == list(range(6))
    assert use.version(tmp_path / "out") == inside[-1]


def test_a_failure_at_any_step_loses_no_result(use, clock, tmp_path):
    first = use.place(tmp_path / "first")
    use.publish(first, 1)
    for fail_at in itertools.count():
        out, steps = use.copy(first, tmp_path / str(fail_at)), itertools.count()

        def fail(steps=steps, fail_at=fail_at):
            if next(steps) == fail_at:
                raise OSError(errno.ENOSPC, "No space left on device")

        with before_each(CHANGES, fail):
            message = attempt(use, out, 2, overwrite=True)
        assert use.version(out) in ((None, 1, 2) if "No space left" in message else (2,))
        use.next_run(out)
        assert use.version(out) == (2 if "is safe" in message or not message else 1)
        if next(steps) <= fail_at:
            break


def test_only_the_same_command_finishes_an_interrupted_run(clock, tmp_path):
    out = tmp_path / "out"
    interrupted = mock.patch.object(LocalFolder, "move", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        USES["results"].publish(out, 1)
    assert "result tables of a run that was interrupted" in attempt(USES["rows"], out, 2, True)
    USES["results"].next_run(out)
    assert USES["results"].version(out) == 1
