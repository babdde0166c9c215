"""Reads a float32 as the decimal that it stands for, so that 0.3 is one number in every format.

Widening the float32 nearest to 0.3 gives 0.30000001192092896, which a CSV file of the same table
does not hold. The shortest decimal that reads back as the same float32 is what was written.
"""

import numpy as np
import pyarrow as pa

from logsieve.kernels.arrays import Floats, Values

# Values converted at a time, so that the temporary arrays stay in the processor's cache.
_BLOCK = 16_384
# By a float32's exponent bits: the decimal places that are too few to tell all its neighbours
# apart, when one more place is enough. Powers of ten are exact as doubles up to 1e22.
_PLACES = np.floor(np.log10(2.0) * (150 - np.arange(256))).astype(int)
_SCALES = np.array([float(10 ** int(n)) if 0 <= n < 22 else 1.0 for n in _PLACES])


def as_written(values: Values) -> Floats:
    """Return float64 values, with each float32 as the double nearest to its shortest decimal.

    An array of any other type is only converted to float64. NaN and infinity stay as they are.
    """
    if values.dtype != np.float32:
        return values.astype(np.float64, copy=False)
    written = np.empty(len(values))
    with np.errstate(invalid="ignore"):
        for start in range(0, len(values), _BLOCK):
            written[start : start + _BLOCK] = _shortest(values[start : start + _BLOCK])
    return written


def from_widened(values: Floats) -> Floats:
    """As `as_written`, for float32 values that were widened. Other doubles stay as they are."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.float32)
    return np.where(narrow == values, as_written(narrow), values)


def _shortest(values: Values) -> Floats:
    """Round to `_PLACES` if that reads back as the same float32, and else to one more place."""
    exponent = (values.view(np.uint32) >> 23).astype(np.uint8)
    scale, wide = _SCALES.take(exponent), values.astype(np.float64)
    fits = (np.rint(wide * scale) / scale).astype(np.float32) == values
    scale *= 10 - 9 * fits.view(np.uint8)
    written = np.rint(wide * scale) / scale
    # Very large and very small values, and a few powers of two, go by way of their text.
    hard = (written.astype(np.float32) != values) | (np.abs(values) >= 2.0**24)
    if len(rest := np.flatnonzero(hard & np.isfinite(values))):
        written[rest] = pa.array(values[rest]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return written
