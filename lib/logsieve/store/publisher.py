"""The one protocol by which a run replaces what OUT holds. It needs no atomic rename.

1. Claim OUT, so that one run at a time changes it.
2. Recover: finish what a dead run had committed, and delete what it had only staged.
3. Stage the whole new result in OUT's work area.
4. Commit by writing one small record. From then on, the new result cannot be lost.
5. Install the staged result. This step can be repeated after a kill at any point.

docs/design/publishing.md explains why this is safe.
"""

from __future__ import annotations

import itertools
import json
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from logsieve.errors import InputError, WriteError
from logsieve.store.folders import writing

# A claim that shows no heartbeat for this long belongs to a dead run.
LEASE_SECONDS = 20.0
# A work area holds claim_<id>, beat_<id>_<n>, stage_<id> and commit_<id>.
WORK_ENTRY = r"(claim|beat|stage|commit)_[0-9a-f]{16}(_\d+)?"

Record = dict[str, str]


class Publisher(ABC):
    """The protocol. A subclass supplies the storage: a directory, or Spark's catalog."""

    def __init__(self, out: str, kind: str) -> None:
        """`kind` names what is published, such as "result tables"."""
        self.out, self.kind, self._id = out, kind, ""
        # Whether to wait for a live run's claim, instead of being refused.
        self.takes_turns = False
        # Called with each commit record before its result is installed, perhaps more than once.
        self.on_commit: Callable[[Record], None] = lambda record: None

    def prepare(self) -> None:
        """Before a scan: recover what a dead run left, and refuse an OUT that is not ours."""
        with writing(self.out):
            self._refuse_early()
            if self._is_unfinished():
                with self._claimed():
                    self._check()

    @contextmanager
    def publishing(self, **record: str) -> Iterator[None]:
        """Publish what the body stages, unless it raises. `record` goes into the commit record."""
        with writing(self.out):
            self._refuse_early()
            with self._claimed():
                self._check()
                try:
                    yield
                finally:
                    self._require_claim()
                self._seal(record)
                record["kind"] = self.kind
                self._write_entry(f"commit_{self._id}", json.dumps(record))
                with writing(self.out, "\nThe new result is safe. The next run will install it."):
                    self._finish(self._id, record)

    def _refuse_early(self) -> None:
        """Refuse without writing anything. A half-installed OUT is judged later, under a claim."""
        try:
            self._check()
        except InputError:
            if not self._is_unfinished():
                raise

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        self._id = uuid.uuid4().hex[:16]
        done = threading.Event()
        heart = threading.Thread(target=self._beat, args=[done], daemon=True)
        try:
            self._acquire()
            heart.start()
            self._recover()
            yield
        finally:
            done.set()
            if heart.is_alive():
                heart.join()
            with suppress(OSError, InputError):  # The next run deletes whatever is left.
                self._release()

    def _acquire(self) -> None:
        """Write a claim, and hold it once a listing shows no other.

        Of two runs that claim at once, at least one sees the other, and the larger id withdraws.
        """
        mine = f"claim_{self._id}"
        first_seen: dict[str, tuple[float, set[str]]] = {}
        while True:
            entries = self._entries()
            claims = sorted(name for name in entries if name.startswith("claim_"))
            if claims == [mine]:
                return
            if not claims:
                self._write_entry(mine, "")
                continue
            if mine in claims[1:]:
                self._delete_entry(mine)
            for rival in set(claims) - {mine}:
                beats = {name for name in entries if name.startswith(f"beat_{_id_of(rival)}")}
                since, earlier_beats = first_seen.setdefault(rival, (time.monotonic(), beats))
                if beats - earlier_beats:
                    if not self.takes_turns:
                        raise InputError(
                            f"Another run is writing to {self.out}. Wait until it has ended, or "
                            "choose another --out."
                        )
                    del first_seen[rival]
                elif time.monotonic() - since > LEASE_SECONDS:
                    self._delete_entry(rival)
            time.sleep(LEASE_SECONDS / 50)

    def _beat(self, done: threading.Event) -> None:
        """A heartbeat is an entry of its own, so a late one cannot bring back a lapsed claim."""
        for number in itertools.count(1):
            if done.wait(LEASE_SECONDS / 5):
                return
            with suppress(OSError, InputError):
                self._write_entry(f"beat_{self._id}_{number}", "")
                self._delete_entry(f"beat_{self._id}_{number - 1}")

    def _require_claim(self) -> None:
        """Call this before each change to OUT: a run that stalled may have lost its claim."""
        if f"claim_{self._id}" not in self._entries():
            raise WriteError(f"This run stalled, and another run has taken over {self.out}.")

    def _release(self) -> None:
        """Delete this run's entries, the claim last. A committed stage stays for the next run."""
        own = [name for name in self._entries() if _id_of(name) == self._id]
        if f"commit_{self._id}" in own and self._record(f"commit_{self._id}"):
            own = [name for name in own if name.startswith(("beat_", "claim_"))]
        for name in sorted(own, key=lambda name: name.startswith("claim_")):
            self._delete_entry(name)

    def _recover(self) -> None:
        left = [name for name in self._entries() if _id_of(name) != self._id]
        for name in sorted(left, key=lambda name: not name.startswith("commit_")):
            if name.startswith("commit_") and (record := self._record(name)):
                self._finish(_id_of(name), record)
            elif not name.startswith("claim_"):
                self._require_claim()
                self._delete_entry(name)

    def _record(self, name: str) -> Record | None:
        try:
            record: Record = json.loads(self._read_entry(name))
        except ValueError:
            return None  # The run died while it wrote the record, so it never committed.
        if record["kind"] != self.kind:
            raise InputError(
                f"{self.out} holds the {record['kind']} of a run that was interrupted. Run that "
                "command again, or choose another --out."
            )
        return record

    def _finish(self, run: str, record: Record) -> None:
        self._require_claim()
        if f"stage_{run}" in self._entries():
            self.on_commit(record)
            self._install(f"stage_{run}", record)
        self._delete_entry(f"commit_{run}")
        self._delete_entry(f"stage_{run}")

    def _is_unfinished(self) -> bool:
        return bool(self._entries())

    def _seal(self, record: Record) -> None:  # noqa: B027
        """Add to the stage whatever `_install` will need."""

    @abstractmethod
    def _check(self) -> object:
        """Raise InputError if this run may not replace what OUT holds. Change nothing."""

    @abstractmethod
    def _install(self, stage: str, record: Record) -> None:
        """Replace OUT's result by the staged one. `runs` is removed first and written last."""

    @abstractmethod
    def _entries(self) -> list[str]: ...

    @abstractmethod
    def _read_entry(self, name: str) -> str: ...

    @abstractmethod
    def _write_entry(self, name: str, text: str) -> None: ...

    @abstractmethod
    def _delete_entry(self, name: str) -> None: ...


def _id_of(entry: str) -> str:
    return entry.split("_")[1]


def require_overwrite(out: str, overwrite: bool) -> None:
    if not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or add --overwrite.")
