"""Counts how a text column's values are spelled, so that its type can be decided after the scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.spelling import Spelling
from logsieve.kernels.arrays import Floats, Ints, sum_by
from logsieve.state.cells import Relabel
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic

MOST_WORDS = 5


@dataclass(frozen=True)
class Spellings(Storable, Statistic, tag="Spellings"):
    # The number of rows of each `Spelling`.
    rows: Floats
    # The first few words in sort order.
    words: list[str]

    @staticmethod
    def of(keys: pa.Array, spelling: Ints, rows: Floats) -> Spellings:
        """`rows` has the number of rows of each key."""
        words = keys.filter((spelling == Spelling.WORD) & (rows > 0))
        if len(words) > MOST_WORDS:
            words = words.take(pc.bottom_k_unstable(words, MOST_WORDS))
        texts = sorted(word.decode() for word in words.tolist())
        return Spellings(sum_by(spelling, rows, len(Spelling)), texts)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    @property
    def are_measured(self) -> bool:
        """Whether some values have a fraction and none is a word, so the levels will not count."""
        return bool(self.rows[Spelling.VALUE] and not self.rows[Spelling.WORD])

    def split(self, shards: int) -> list[Spellings]:
        """Every shard needs them, to tell whether its levels of the column are worth measuring."""
        return [self] * shards

    def relabelled(self, move: Relabel) -> Spellings:
        return self

    @staticmethod
    def merge(parts: Sequence[Spellings]) -> Spellings:
        words = sorted({word for part in parts for word in part.words})
        return Spellings(np.sum([part.rows for part in parts], axis=0), words[:MOST_WORDS])
