"""Lets one run at a time publish, on storage that has no lock and no atomic rename.

A run writes a claim, and goes on only if it then lists no other. Of two runs that do so at once,
at least one sees the other. That needs only listings that show what was written, as HDFS, S3, GCS
and ADLS give. A claim that is not renewed is a killed run's, which needs no clocks to agree.
"""

from __future__ import annotations

import itertools
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from logsieve.store.folders import Folder

LEASE_SECONDS = 30.0
_CLAIMS = "_lock"


@contextmanager
def exclusive(folder: Folder) -> Iterator[Callable[[], None]]:
    """Yields a check to make before each change: a run that stalled may have lost its claim."""
    name = uuid.uuid4().hex
    claim, done = f"{_CLAIMS}/{name}", threading.Event()
    _acquire(folder, name)

    def check() -> None:
        if not folder.exists(claim):
            raise OSError("this run stalled, and another has taken over")

    def renew() -> None:
        for beat in itertools.count(1):
            if done.wait(LEASE_SECONDS / 6):
                return
            with suppress(OSError):
                check()
                folder.write(claim, str(beat).encode())

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield check
    finally:
        done.set()
        renewing.join()
        folder.delete(claim)


def _acquire(folder: Folder, name: str) -> None:
    first_seen: dict[tuple[str, bytes], float] = {}
    while True:
        others = folder.names(_CLAIMS)
        if not others:
            folder.write(f"{_CLAIMS}/{name}", b"0")
            if folder.names(_CLAIMS) == [name]:
                return
            folder.delete(f"{_CLAIMS}/{name}")
        for other in others:
            with suppress(OSError):  # It was given up meanwhile.
                beat = folder.read(f"{_CLAIMS}/{other}")
                since = first_seen.setdefault((other, beat), time.monotonic())
                if time.monotonic() - since > LEASE_SECONDS:
                    folder.delete(f"{_CLAIMS}/{other}")
        time.sleep(random.uniform(0, LEASE_SECONDS / 60))
