"""Splits a chunk's entries by the value of --segment-by."""

import numpy as np

from logsieve import limits
from logsieve.columns.decode import key_texts, read_coded
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.kernels.arrays import places_by
from logsieve.state.entries import Entries
from logsieve.state.sieve import Sieve

# The key of all rows. A segment's key is "=" and its name, so that none collides with this.
WHOLE = ""
NO_SEGMENT = "(missing)"


def segment_name(key: str) -> str | None:
    return None if key == WHOLE else key[1:]


def by_segment(sieve: Sieve, entries: Entries, column: Column | None) -> list[tuple[str, Entries]]:
    if column is None:
        return [(WHOLE, entries)]
    coded = read_coded(sieve.chunk, column)
    codes = coded.codes.take(entries.row)
    used = np.flatnonzero(np.bincount(codes))
    refuse_too_many_segments(len(used))
    texts = [NO_SEGMENT if t is None else t for t in key_texts(coded.keys.take(used), column)]
    names, position = np.unique(np.array(texts, object), return_inverse=True)
    segment_of_key = np.zeros(len(coded.keys), np.int16)
    segment_of_key[used] = position
    places = places_by(segment_of_key.take(codes))
    return [("=" + name, entries.take(at)) for name, at in zip(names, places, strict=False)]


def refuse_too_many_segments(count: int) -> None:
    if count > limits.SEGMENTS:
        raise InputError(
            f"--segment-by has more than {limits.SEGMENTS:,} values, which is the limit. Segment "
            "by a coarser column."
        )
