"""Gives a row that took part in a fit the woe or target of its fold, which was made without it.

A fold is NaN for any other row.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.reading import TEXT, LevelTexts
from logsieve.features.lookups import Index
from logsieve.features.stages import Made, as_arrow, as_floats, as_levels, as_numpy
from logsieve.features.steps.pipeline import UNKNOWN_FOLD, Params
from logsieve.kernels.arrays import Floats, Ints
from logsieve.kernels.hashing import mixed, seeded_by
from logsieve.state.periods import Periods
from logsieve.state.sieve import Sieve


def by_fold(params: Params, fills: bool, served: Made, held: Made, fold: Made) -> Floats:
    """With `fills`, a row that has no earlier rows gets the value of an unseen level."""
    fold, held = as_floats(fold), as_floats(held)
    is_unseen = (fold == UNKNOWN_FOLD) | (fills & np.isnan(held))
    return np.where(np.isnan(fold), as_floats(served), np.where(is_unseen, params["unseen"], held))


def of_listed(params: Params, key: Made, fold: Made) -> Floats:
    """Look a number's bucket, or a level, up in the values that the JSON lists for each fold."""
    listed = params["values_folds"]
    place: Ints
    if "edges" in params:
        values = as_floats(key)
        bucket = np.searchsorted(params["edges"], values, "right") if listed else -1
        place = np.where(np.isnan(values), -2, bucket)
    else:
        place = Index(pa.array(params["levels"], TEXT)).find(as_levels(key))
    table = np.array([*listed, params["missing_folds"], params["unseen_folds"]], np.float64)
    return table[place, _known(fold)]


def of_lists(params: Params, key: Made, found: Made, fold: Made) -> Floats:
    """Take each row's value from the list that a table of format 1 has for its level."""
    lists, fold = as_arrow(found), _known(fold)
    is_missing = as_numpy(as_arrow(key).is_null())
    values = np.array([params["unseen_folds"], params["missing_folds"]], float)[
        is_missing * 1, fold
    ]
    if (is_found := as_numpy(lists.is_valid())).any():
        values[is_found] = as_floats(lists.flatten()).reshape(is_found.sum(), -1)[
            np.arange(is_found.sum()), fold[is_found]
        ]
    return values


def cell_of(key: Made, fold: Made) -> LevelTexts:
    """A table of held-out values has its levels written as fold:level, or as the fold alone."""
    folds = pa.array(as_floats(fold), from_pandas=True).cast(pa.int32()).cast(TEXT)
    cells = pc.binary_join_element_wise(folds, as_levels(key).by_row(), pa.scalar(":", TEXT))
    return LevelTexts.of(pc.coalesce(cells, folds))


def of_cells(params: Params, found: Made, fold: Made) -> Floats:
    unseen = np.array(params["unseen_folds"], np.float64)[_known(fold)]
    return np.where(as_numpy(as_arrow(found).is_null()), unseen, as_floats(found))


def of_table(params: Params, key: Made, found: Made) -> Floats:
    """Complete what a table that is too large for a task has for each level."""
    missing, unseen = np.array([params["missing"], params["unseen"]], np.float64)
    values = np.where(np.isnan(values := as_floats(found)), unseen, values)
    return np.where(as_numpy(as_arrow(key).is_null()), missing, values)


def dealt(count: int, seed: int, key: Made, unit: Made | None = None) -> Ints:
    """Deal rows to folds by a hash of their unit, or else of their values."""
    hashes = as_numpy(key).view(np.uint64)
    hashes = hashes if unit is None else np.where(as_numpy(unit) == 0, hashes, as_numpy(unit))
    return (mixed(hashes ^ mixed(np.array([seed], np.uint64))) % np.uint64(count)).astype(np.int64)


def period_of(periods: Periods, known: Sequence[float] | None, times: Made) -> Ints:
    """Return each row's period, or its place among the `known` ones."""
    found = periods.read(Sieve(pa.table({periods.column.slot: as_arrow(times)})))
    return found if known is None else np.searchsorted(known[1:], found, "right")


def drawn_fold(key: Made, folds: Made, counts: Made) -> Floats:
    """Pick one of the folds that hold equal rows, each as often as it holds them."""
    folds, counts = as_arrow(folds), as_arrow(counts)
    found, is_known = np.full(len(folds), np.nan), as_numpy(folds.is_valid())
    if is_known.any():
        reached = np.append(0, np.cumsum(as_numpy(counts.flatten())))
        bounds = reached[
            np.append(0, np.cumsum(as_numpy(pc.list_value_length(counts.drop_null()))))
        ]
        picks = seeded_by(as_numpy(key), 0).integers(bounds[:-1], bounds[1:])
        found[is_known] = as_numpy(folds.flatten())[reached.searchsorted(picks, "right") - 1]
    return found


def _known(fold: Made) -> Ints:
    return np.fmax(as_floats(fold), 0).astype(np.intp)
