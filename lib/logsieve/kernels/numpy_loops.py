"""The loops in numpy. They say what the compiled ones must give, and run where those cannot.

Several take `at`, which lists the positions to read: they work on `values[at]`, or on all the
values if it is None. The compiled loops do so without making that copy.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# The module `arrays` has these too, but it imports this one.
Array = NDArray[Any]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# With this shift, every distinct value has its own bin. For int64 it is finer than a shift of 0.
EXACT = -1
# A level lies on both sides of a moment if each side holds at least this share of its weight.
# It is just under 2%, so that one row in 50 counts however the sums were rounded.
BOTH_SIDES = 0.02 - 1e-11

_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
# Keys that are hashed together, so that the temporary arrays stay in the processor's cache.
_BLOCK = 8_192
# Arrow's hash table takes up to 160 bytes a key, so many keys are looked up in pieces.
_MOST_AT_ONCE, _PIECES = 1 << 20, 64
# Integers that span more than this are hashed, not looked up.
_LARGEST_TABLE = 1 << 23


def sum_by(group: Array, values: Array, groups: int) -> Array:
    """Add up the values of each group. The result has a place for at least `groups` groups."""
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def tabulate(
    row: Array, at: Array | None, label: Array, fold: Array | None, sums: Mapping[str, Array]
) -> tuple[Array, Array, dict[str, Array], Array | None]:
    """Add up the entries of each (row, label, fold). Return the fields of `Cells`.

    Only `row` is read through `at`. Cells whose events add up to zero are left out.
    """
    row, folds = _read(row, at), np.zeros(1, np.int64)
    if fold is not None and len(fold):
        folds, place = ranked(fold)
        label = label.astype(np.intp) * len(folds) + place
    width = int(label.max(initial=0)) + 1
    cell = np.multiply(row, width, dtype=np.intp) + label
    size, ids = int(cell.max(initial=0)) + 1, None
    if size > 8 * len(cell) + 1024:
        ids, cell = np.unique(cell, return_inverse=True)
        size = len(ids)
    events = np.bincount(cell, sums.get("events"), size)
    filled = np.flatnonzero(events != 0)
    totals = {"events": events.take(filled).astype(np.float64, copy=False)}
    totals |= {n: sum_by(cell, v, size).take(filled) for n, v in sums.items() if n != "events"}
    rows, columns = np.divmod(filled if ids is None else ids.take(filled), width)
    labels, place = np.divmod(columns, len(folds))
    fold = None if fold is None else folds.take(place)
    return rows.astype(np.int32), labels.astype(np.int32), totals, fold


def grouped(group: Array, groups: int) -> tuple[Array, Array]:
    """Return the positions in the order of their groups, ascending within each, and their sizes."""
    # numpy sorts narrow integers in one pass for each byte.
    order = np.argsort(group.astype(np.min_scalar_type(groups)), kind="stable")
    return order.astype(np.int32), np.bincount(group, minlength=groups)


def training_sums(starts: Array, fold: Array | None, values: Array, only_earlier: bool) -> Array:
    """For each entry, add up the values of its run that lie in other folds, or in earlier ones.

    `starts` marks the first entry of each run. Folds are numbered from 0. Without them, each entry
    is a fold of its own, later than the one before it.
    """
    run = np.cumsum(starts) - 1
    if fold is not None and len(fold):
        folds = int(fold.max()) + 1
        cells, place = np.unique(run * folds + fold, return_inverse=True)
        is_first = np.diff(cells // folds, prepend=-1) > 0
        return training_sums(is_first, None, sum_by(place, values, 0), only_earlier).take(place)
    if not only_earlier:
        return sum_by(run, values, 0).take(run) - values
    earlier = np.cumsum(values, dtype=np.longdouble) - values
    return (earlier - earlier[starts].take(run)).astype(np.float64)


def log_ratios(weight: Array, above: Array, below: Array, shifts: Array) -> Array:
    """For up to 8 shifts m, return Σ weight × ln((above + m) / (below + m)) where below > 0."""
    kept = np.flatnonzero(below > 0)
    weight, below = weight.take(kept), below.take(kept)
    excess = above.take(kept) - below
    return np.array([weight @ np.log1p(excess / (below + m)) for m in shifts])


def held_out_log_ratios(
    row: Array,
    label: Array,
    fold: Array,
    weight: Array,
    priors: Array,
    only_earlier: bool,
    shifts: Array,
) -> Array:
    """Return the `log_ratios` of predicting each cell from its row's cells in its training folds.

    The cells are in order, and folds are numbered from 0. The ratio's top is the training weight of
    the cell's label over `priors[fold, label]`, and its bottom is that of all labels.
    """
    prior, starts = priors[fold, label], run_starts(row)
    in_level = training_sums(starts, fold, weight, only_earlier)
    in_cell = training_sums(starts | run_starts(label), None, weight, only_earlier)
    return log_ratios(weight, ratio(in_cell, prior), in_level * (prior > 0), shifts)


def held_out_steps(
    row: Array,
    fold: Array,
    sums: Mapping[str, Array],
    means: Array,
    trend: tuple[Array, Array] | None,
    shrinkages: Array,
    usual: float,
) -> dict[str, Array]:
    """Step from a starting prediction toward each level's residuals in its training folds.

    Rows ascend, and folds are numbered from 0. `sums` has r, h and maybe hz, and `means` is each
    fold's own Σr/Σh. With the `trend`, each fold's intercept and slope, the folds are periods and
    train on the earlier ones. Otherwise they train on all others, each less its mean. The result:

        removed    for each shrinkage λ, Σ G·step − H·step²/2, with the step G/(H + λ) of training
        scatter    Σ (r − h·mean)²/h over each level's centred folds, and its degrees of freedom
        exposure   by period only: Σ H·step² and then each period's Σ H·step, with the λ `usual`
        crossings  by period only: for each one's start, the levels that lie on both sides of it
    """
    row, fold, sums, _ = tabulate(row, None, fold, None, sums)
    h, starts = sums["h"], run_starts(row)
    g = sums["r"] - h * means.take(fold)
    whole = sum_by(row, h, 0).take(row)
    squares = ratio((g - h * ratio(sum_by(row, g, 0).take(row), whole)) ** 2, h).sum()
    found = {"scatter": np.array([squares, np.maximum(sum_by(row, h > 0, 0) - 1, 0).sum()])}
    training_h = training_sums(starts, None, h, trend is not None)
    if trend is None:
        training_g = training_sums(starts, None, g, False)
    else:
        g, training_g = sums["r"], training_sums(starts, None, sums["r"], True)
        for name, of_fold in zip(("h", "hz"), trend, strict=True):
            if name in sums:
                factor = of_fold.take(fold)
                g = g - factor * sums[name]
                training_g -= factor * training_sums(starts, None, sums[name], True)
        step = training_g / (training_h + usual)
        found["exposure"] = np.append(h * step @ step, sum_by(fold, h * step, len(means)))
        is_between = np.minimum(training_h, whole - training_h) >= BOTH_SIDES * whole
        at = np.flatnonzero(is_between & ~starts)
        # Such a cell's level spans every start since that of the level's previous cell.
        opened, closed = (np.bincount(fold[i] + 1, minlength=len(means) + 1) for i in (at - 1, at))
        found["crossings"] = np.cumsum(opened - closed).astype(np.float64)
    steps = (training_g / (training_h + shrinkage) for shrinkage in shrinkages)
    return found | {"removed": np.array([step @ (g - h * step / 2) for step in steps])}


def bin_numbers(values: Array, at: Array | None, shift: int) -> tuple[Array, Array, Array]:
    """Group float64 or int64 values by `bin_keys`. Return each one's bin, and the bins' bounds.

    The bins come in no promised order, and one whose lower bound is above its upper is unused.
    NaN is in a bin of its own, after the last that has bounds.
    """
    values = _read(values, at)
    is_number = values == values
    numbers = values if is_number.all() else values[is_number]
    keys, bins = factorize(bin_keys(numbers, shift))
    lower = np.empty(len(keys), values.dtype)
    lower[bins] = numbers
    upper = lower.copy()
    if shift != EXACT:
        np.minimum.at(lower, bins, numbers)
        np.maximum.at(upper, bins, numbers)
    if len(numbers) < len(values):
        bins, of_numbers = np.full(len(values), len(keys)), bins
        bins[is_number] = of_numbers
    return bins, lower, upper


def centred_sums(
    values: Array, at: Array, events: Array | None, weight: Array | None, y: Array | None
) -> tuple[float, ...] | None:
    """Return the moments of the finite values, or None if there are none.

    They are: events, weight, origin, mean of x − origin, Σw·dx², mean of y, Σw·dy² and Σw·dx·dy.
    The origin is the first finite value from the middle on. Only `values` is read through `at`.
    """
    x = values.take(at)
    finite = np.isfinite(x)
    if not finite.any():
        return None
    origin = x[(np.roll(finite, -(len(x) // 2)).argmax() + len(x) // 2) % len(x)]
    if not finite.all():
        x = x[finite]
        events, weight, y = (None if own is None else own[finite] for own in (events, weight, y))
    total = len(x) if weight is None else weight.sum()

    def centred(own: Array) -> tuple[float, Array, Array]:
        mean = (own.sum() if weight is None else weight @ own) / total
        distance = own - mean
        return mean, distance, distance if weight is None else weight * distance

    with np.errstate(over="ignore", invalid="ignore"):
        mean_x, dx, weighted_dx = centred(x - origin)
        of_y = (0.0, 0.0, 0.0)
        if y is not None:
            mean_y, dy, weighted_dy = centred(y)
            of_y = (mean_y, float(weighted_dy @ dy), float(weighted_dx @ dy))
        count = len(x) if events is None else events.sum()
        return (count, total, origin, mean_x, float(weighted_dx @ dx), *of_y)


def distinct(keys: pa.Array) -> tuple[pa.Array, Array]:
    """Return the distinct int64 or large_binary keys in the order that they first appear.

    Also return each key's place among them. Null is not listed, and has the place after the last.
    """
    if len(keys) <= _MOST_AT_ONCE:
        encoded = keys.dictionary_encode()
        return encoded.dictionary, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    is_valid = keys.is_valid().to_numpy(zero_copy_only=False)
    piece = np.where(is_valid, stable_hash(keys) % np.uint64(_PIECES), _PIECES).astype(np.uint8)
    first = np.full(len(keys), -1, np.int32)
    for number in range(_PIECES):
        places = np.flatnonzero(piece == number)
        codes = keys.take(places).dictionary_encode().indices.to_numpy()
        is_new = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        first[places] = places[is_new].take(codes)
    is_first = first == np.arange(len(keys), dtype=np.int32)
    place = np.cumsum(np.append(is_first, True), dtype=np.int32) - 1
    return keys.take(np.flatnonzero(is_first)), place.take(first)


def stable_hash(keys: pa.Array) -> Array:
    """Hash int64 or large_binary keys, alike in every process, release and machine.

    Null hashes like 0 or the empty string.
    """
    if pa.types.is_integer(keys.type):
        return mixed(keys.fill_null(0).to_numpy().view(np.uint64))
    hashes = np.empty(len(keys), np.uint64)
    for start in range(0, len(keys), _BLOCK):
        block = keys.slice(start, _BLOCK)
        block = block.fill_null(b"") if block.null_count else block
        hashes[start : start + _BLOCK] = _hash_bytes(block)
    return hashes


def stir(hashes: Array, values: Array, at: Array | None) -> None:
    """Mix one more column's uint64 words into the rows' hashes, in place."""
    hashes ^= _read(values, at)
    hashes ^= hashes >> np.uint64(32)
    hashes *= GOLDEN
    hashes += np.uint64(32)


# What follows has no compiled twin.


def run_starts(values: Array) -> Array:
    """Mark the first of each run of equal values."""
    starts = np.empty(len(values), bool)
    starts[:1], starts[1:] = True, values[1:] != values[:-1]
    return starts


def ratio(above: Array, below: Array) -> NDArray[np.float64]:
    """Divide, with 0 where the divisor is 0."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below != 0)


def bin_keys(values: Array, shift: int) -> Array:
    """Return keys that are equal within a bin. Those of negative values run backwards."""
    if shift == EXACT and values.dtype.kind == "i":
        return values
    keys = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    keys >>= np.uint64(max(shift, 0))
    return keys.view(np.int64)


def factorize(keys: Array) -> tuple[Array, Array]:
    """Return the distinct integers, in no promised order, and each one's position among them."""
    if not len(keys):
        return keys, np.zeros(0, np.intp)
    low, high = int(keys.min()), int(keys.max())
    if high - low > min(64 * len(keys) + 1024, _LARGEST_TABLE):
        encoded = pa.array(keys).dictionary_encode()
        return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)
    offsets = keys - low
    seen = np.zeros(high - low + 1, bool)
    seen[offsets] = True
    found = np.flatnonzero(seen)
    position = np.empty(len(seen), np.intp)
    position[found] = np.arange(len(found))
    return found + low, position.take(offsets)


def ranked(keys: Array) -> tuple[Array, Array]:
    """As `factorize`, with the distinct integers in ascending order."""
    found, place = factorize(keys.astype(np.int64, copy=False))
    order = np.argsort(found)
    return found.take(order), np.argsort(order).take(place)


def mixed(words: Array) -> Array:
    """Scramble uint64 words with the SplitMix64 finaliser."""
    words = words + GOLDEN
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _read(values: Array, at: Array | None) -> Array:
    return values if at is None else values.take(at)


def _hash_bytes(keys: pa.Array) -> Array:
    """Sum the mixed 8-byte words of each key, each salted by how many bytes remain."""
    _, offset_buffer, data = keys.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(keys) + 1, keys.offset * 8)
    padded = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    word_at: Array = np.ndarray(len(padded) - 7, "<u8", padded.data, strides=(1,))

    start, remaining = offsets[:-1] - offsets[0], np.diff(offsets)
    words = np.maximum((remaining + 7) >> 3, 1)
    first_word = np.cumsum(words) - words
    if words.max() > 1:
        within = (np.arange(words.sum()) - np.repeat(first_word, words)) << 3
        start, remaining = np.repeat(start, words) + within, np.repeat(remaining, words) - within
    content = word_at[start] & _LOW_BYTES[np.minimum(remaining, 8)]
    hashes = mixed(content + remaining.view(np.uint64) * GOLDEN)
    return hashes if len(hashes) == len(keys) else np.add.reduceat(hashes, first_word)


# Histories. Events lie in order, and each query names a range of them, from `low` to below `high`.

# A decayed sum reaches back so many half-lives from a key's latest event, where 2⁻⁶⁴ is left.
HALF_LIVES = 64


def preceding(known: Array, low: Array, high: Array, times: Array) -> Array:
    """Return the first place in each range that is known at or after its time, or else `high`."""
    low, high = low.astype(np.int64), high.astype(np.int64)
    active = np.flatnonzero(low < high)
    while len(active):
        middle = (low[active] + high[active]) // 2
        is_before = known[middle] < times[active]
        low[active[is_before]], high[active[~is_before]] = middle[is_before] + 1, middle[~is_before]
        active = active[low[active] < high[active]]
    return low


def range_terms(values: Array, low: Array, high: Array) -> Iterator[Array]:
    """Yield terms that add up exactly to each range's sum of finite values, the smallest first.

    They are the sum's digits in base 2³², from −2³¹ to below 2³¹. So they depend only on the sum,
    and not on the order of the values, or on those outside the range.
    """
    if np.abs(values).sum() < 2**53 and (values == np.rint(values)).all():
        running = np.concatenate([np.zeros(1), np.cumsum(values)])
        yield running[high] - running[low] + 0.0
        return
    mantissa, exponent = np.frexp(values)
    if not len(present := exponent[mantissa != 0]):
        return
    carry = np.zeros(len(low), np.int64)
    for place in range((int(present.min()) - 53) // 32, int(present.max()) // 32 + 2):
        shifted = np.ldexp(mantissa, np.clip(exponent - 32 * place, -1, 100))
        digits = np.fmod(np.trunc(shifted), 2.0**32).astype(np.int64)
        if digits.any() or carry.any():
            running = np.concatenate([np.zeros(1, np.int64), np.cumsum(digits)])
            total = running[high] - running[low] + carry
            carry = (total + 2**31) >> 32
            with np.errstate(over="ignore"):
                yield np.ldexp((total - (carry << 32)).astype(np.float64), 32 * place)


def range_sums(values: Array, low: Array, high: Array) -> Array:
    return sum(range_terms(values, low, high), np.zeros(len(low)))


def range_maxima(values: Array, low: Array, high: Array) -> Array:
    """NaN is passed over, and is the maximum of no values."""
    found, width = np.full(len(low), np.nan), 1
    while (is_open := high - low >= width).any():
        own = np.flatnonzero(is_open & (high - low < 2 * width))
        found[own] = np.fmax(values[low[own]], values[high[own] - width])
        values, width = np.fmax(values[:-width], values[width:]), 2 * width
    return found


def faded(key: Array, period: Array, sums: Array, at: Array) -> Array:
    """For the periods `at`, add up their key's earlier ones, halved for each period between."""
    found, active, back = np.zeros(len(sums)), np.unique(at), 1
    while len(active := active[active >= back]):
        apart = period[active] - period[active - back]
        is_near = (key[active] == key[active - back]) & (apart <= HALF_LIVES)
        active = active[is_near]
        found[active] += sums[active - back] * 0.5 ** apart[is_near]
        back += 1
    return found.take(at)
