"""Keeps Spark's chatter off the terminal."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from logsieve.errors import AlertsRaised, InputError

_TAIL_BYTES = 4_000


@contextmanager
def spark_silenced() -> Iterator[TextIO]:
    """Point standard error at a file, which the JVM and its workers inherit. Yield the real one.

    No logging setting would do: the JVM and Spark's launcher print before any is read. If the
    run then fails for a reason other than the user's, the end of that file is shown.
    """
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w", errors="replace") as real, tempfile.TemporaryFile() as chatter:
        os.dup2(chatter.fileno(), 2)
        try:
            yield real
        except Exception as failure:
            if not isinstance(failure, InputError | AlertsRaised):
                chatter.seek(max(chatter.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                real.write(chatter.read().decode(errors="replace"))
            raise
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), 2)
