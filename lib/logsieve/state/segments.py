"""Splits a chunk's entries by the values of --segment-by, or by day."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from logsieve import limits
from logsieve.columns.decode import key_texts, read_cross, read_keys
from logsieve.columns.spec import Column
from logsieve.columns.spelling import number_text
from logsieve.errors import InputError
from logsieve.kernels.arrays import Ints, factorize, places_by
from logsieve.kernels.hashing import sampled_levels
from logsieve.state.entries import Entries
from logsieve.state.periods import DAY, Periods, time_form
from logsieve.state.sieve import Sieve

# The key of all rows. A segment's key is "=" and its name, so that none collides with this.
WHOLE = ""
NO_SEGMENT = "(missing)"


def segment_name(key: str) -> str | None:
    return None if key == WHOLE else key[1:]


def sampled_segment(key: str) -> int:
    """Return the number that stands for a segment in the row sample."""
    return int(sampled_levels(pa.array([key.encode(errors="replace")], pa.large_binary()))[0])


def by_segment(
    sieve: Sieve, entries: Entries, columns: Sequence[Column]
) -> list[tuple[str, Entries]]:
    """Several columns make one segment of each combination, named as in a cross."""
    if not columns:
        return [(WHOLE, entries)]
    chunk = sieve.chunk
    coded = read_cross(chunk, columns) if columns[1:] else read_keys(chunk, columns[0])
    codes = coded.codes.take(entries.row)
    used = np.flatnonzero(np.bincount(codes))
    refuse_too_many_segments(len(used))
    texts = [NO_SEGMENT if t is None else t for t in key_texts(coded.keys.take(used), columns[0])]
    names, position = np.unique(np.array(texts, object), return_inverse=True)
    segment_of_key = np.zeros(len(coded.keys), np.int16)
    segment_of_key[used] = position
    places = places_by(segment_of_key.take(codes))
    return [("=" + name, entries.take(at)) for name, at in zip(names, places, strict=False)]


def by_period(entries: Entries, of_row: Ints, periods: Periods) -> list[tuple[str, Entries]]:
    """Treat each period as a segment, named by the date or the number at which it starts."""
    used, position = factorize(of_row.take(entries.row))
    starts = np.take(periods.starts, used) if periods.starts else used * periods.width
    names = (_period_name(start, periods) for start in starts.tolist())
    places = places_by(position)
    return [(f"={name}", entries.take(at)) for name, at in zip(names, places, strict=False)]


def _period_name(start: float, periods: Periods) -> str:
    # Text that spells a date is read as seconds, also where no scan has found the form.
    is_spelled = periods.column.type == "text" and time_form(np.array([start], float)) == "s"
    if not (periods.width == DAY or is_spelled):
        return number_text(start)
    day = str(np.datetime64(int(start // DAY), "D"))
    return day.replace("-", "") if periods.form == "yyyyMMdd" else day


def refuse_too_many_segments(count: int) -> None:
    if count > limits.SEGMENTS:
        raise InputError(
            f"--segment-by has more than {limits.SEGMENTS:,} values, which is the limit. Segment "
            "by a coarser column."
        )
