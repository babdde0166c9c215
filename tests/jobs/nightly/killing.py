"""Reruns a day again and again, each time in a process that is killed one change later."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from logsieve.store.folders import LocalFolder
from tests.jobs.nightly.warehouse import clicks, day, nightly

# The first day, the second as it was stored and as it is rerun, and the third.
DAYS = [clicks(n, 100 * (n + 1)).select(["click", "site"]) for n in range(4)]
OPTIONS = {"sample_rows": 0}


def die_after(changes):
    """A write that is cut off leaves half a file."""
    count = itertools.count()

    def mortal(name, change):
        def attempt(folder, path, *arguments):
            if next(count) == changes:
                if name == "write":
                    change(folder, path, arguments[0][: len(arguments[0]) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            change(folder, path, *arguments)

        return attempt

    for name in ("write", "move", "delete"):
        setattr(LocalFolder, name, mortal(name, getattr(LocalFolder, name)))


def main(folder):
    nightly({day(0): DAYS[0], day(1): DAYS[1]}, folder / "before", **OPTIONS)
    for changes in itertools.count():
        out = shutil.copytree(folder / "before", folder / f"killed-{changes}")
        if not (child := os.fork()):
            die_after(changes)
            nightly({day(1): DAYS[2]}, out, **OPTIONS)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
