"""Sorts a chunk's rows into those that are used, left out, and wrong."""

import numpy as np
import pyarrow.compute as pc

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import read_quantity
from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column
from logsieve.errors import shortened
from logsieve.kernels.arrays import Floats, Mask
from logsieve.state.tally import MOST_UNSEEN, Tally


class Sieve:
    """Narrows a chunk to its usable rows, and counts each other row under its first cause."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.usable = np.ones(len(chunk), bool)
        # The rows that each reason left out, if it left out any.
        self.left_out: dict[str, Mask] = {}
        unseen = []
        if UNSEEN_SLOT in chunk.column_names:
            unseen = sorted(pc.list_flatten(chunk.column(UNSEEN_SLOT)).unique().to_pylist())
        self.tally = Tally(len(chunk), unseen=unseen[:MOST_UNSEEN])
        if FLAW_SLOT in chunk.column_names:
            flaws = chunk.column(FLAW_SLOT)
            fault, example = (pc.struct_field(flaws, name) for name in ("fault", "example"))
            for kind in fault.unique().drop_null().to_pylist():
                rows = pc.equal(fault, kind).fill_null(False).to_numpy()
                self._book(kind, rows, pc.min(example.filter(rows)).as_py())

    def exclude(self, reason: str, rows: Mask) -> None:
        if count := int(np.count_nonzero(rows & self.usable)):
            self.tally.excluded[reason] = self.tally.excluded.get(reason, 0) + count
            self.left_out[reason] = rows & self.usable
            self.usable &= ~rows

    def note(self, what: str, rows: Mask) -> None:
        self.tally.noted[what] = int(np.count_nonzero(rows))

    def refuse(self, fault: str, rows: Mask, *shown: Column) -> None:
        """Count rows that will stop the run, and keep an example of the `shown` columns."""
        rows = rows & self.usable
        if rows.any():
            values = {c.name: self.chunk.column(c.slot)[int(rows.argmax())] for c in shown}
            example = ", ".join(f"{k} = {shortened(str(v))}" for k, v in values.items())
            self._book(fault, rows, f"{example}. Mend them, or leave them out with --where.")

    def amount(self, column: Column, absent: str | None) -> Floats:
        """Read a weight or a count. Rows without one are left out, if `absent` gives a reason."""
        values, words = read_quantity(self.chunk, column)
        self.refuse(f"{column.name!r} is not a finite number", words | np.isinf(values), column)
        self.refuse(f"{column.name!r} is negative", values < 0, column)
        if absent:
            self.exclude(absent, np.isnan(values))
        return values

    def _book(self, fault: str, rows: Mask, example: str) -> None:
        self.tally.wrong[fault] = int(np.count_nonzero(rows))
        self.tally.examples[fault] = example
        self.usable &= ~rows
