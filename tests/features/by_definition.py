"""A history's windows, worked out for one row at a time in exact fractions."""

from fractions import Fraction

import numpy as np


def shares(window, known, time):
    """How many times each event counts for a row at this time. `window` is a `Window`."""
    is_past = known < time
    if window.kind == "decay":
        return np.where(is_past, 0.5 ** (np.maximum(time - known, 0) / window.size), 0)
    if window.kind != "last":
        return 1 * (is_past & ((known >= time - window.size) | (window.kind == "all")))
    later = [int((is_past & (known > own)).sum()) for own in known]
    tied = [int((known == own).sum()) for own in known]
    found = (Fraction(min(max(window.size - n, 0), m), m) for n, m in zip(later, tied, strict=True))
    return np.array([share * bool(counts) for share, counts in zip(found, is_past, strict=True)])


def measure(what, window, known, time, totals, weights=None):
    counts = shares(window, known, time)
    if what in ("weight", "total"):
        amounts = totals if what == "total" else np.ones(len(known)) if weights is None else weights
        pairs = zip(counts.tolist(), amounts, strict=True)
        return float(sum(Fraction(count) * Fraction(amount) for count, amount in pairs))
    inside = totals[counts > 0] if len(known) else totals
    if what == "distinct":
        return len(set(inside))
    return getattr(inside, what)() if len(inside) else np.nan
