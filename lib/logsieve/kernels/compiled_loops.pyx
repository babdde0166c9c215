# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The loops of `numpy_loops`, compiled. That module says what each function returns.

Sums are added in the order of their entries, as numpy's `bincount` adds them, so both modules give
the same bits in every state, except that `centred_sums` rounds differently. Cython's own bounds checks
are off, so every index that comes from a caller is checked here. `nogil` makes Cython refuse Python
objects in a loop.
"""

import numpy as np
import pyarrow as pa

from logsieve.kernels import numpy_loops

from libc.math cimport isfinite, log, log1p
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

cdef extern from *:
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"
    void prefetch "__builtin_prefetch"(const void *) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t) noexcept nogil

ctypedef fused integer:
    int32_t
    int64_t

ctypedef fused number:
    double
    int64_t

cdef enum:
    # Work is done in blocks of so many values where that hides a cache miss or a rounding error.
    BLOCK = 256
    # The most (label, fold) pairs that `tabulate` keeps a mark for.
    MOST_COLUMNS = 1 << 20
    # `distinct` finds integers from 0 to below this in a plain array, without hashing them.
    SMALL = 1 << 16
    # A loop that jumps about in a large array asks for the place that it will need so many steps on.
    AHEAD = 32
    # `Products` serves up to so many shifts at once, and whole weights below this.
    LANES = 8
    WEIGHTS = 128


cdef as_int32(values):
    return None if values is None else np.ascontiguousarray(values, np.int32)


cdef as_float64(values):
    return None if values is None else np.ascontiguousarray(values, np.float64)


cdef int require_length(Py_ssize_t length, arrays) except -1:
    for array in arrays:
        if array is not None and len(array) != length:
            raise ValueError("The arrays differ in length.")


cdef inline Py_ssize_t checked(Py_ssize_t index, Py_ssize_t length) except -1 nogil:
    if <size_t>index >= <size_t>length:
        raise IndexError("An index is out of range.")
    return index


# Sums by group


def sum_by(group, values, Py_ssize_t groups):
    group, values = np.ascontiguousarray(group), as_float64(values)
    require_length(len(group), [values])
    totals = np.zeros(groups)
    if group.dtype == np.int32:
        fits = add_by[int32_t](group, values, totals)
    else:
        fits = add_by[int64_t](group.astype(np.int64, casting="safe", copy=False), values, totals)
    return totals if fits else numpy_loops.sum_by(group, values, groups)


cdef bint add_by(const integer[::1] group, const double[::1] values, double[::1] totals) except -1:
    """Return False if a group lies outside the totals."""
    cdef Py_ssize_t i, ahead_until = group.shape[0] - AHEAD if totals.shape[0] > 4 * SMALL else 0
    for i in range(group.shape[0]):
        if <size_t>group[i] >= <size_t>totals.shape[0]:
            return False
        if i < ahead_until:
            prefetch(<const void *>(<size_t>&totals[0] + 8 * <size_t>group[i + AHEAD]))
        totals[group[i]] += values[i]
    return True


# Tables of cells. A column is a (label, fold) pair, numbered label × folds + fold − the least fold.


def tabulate(row, at, label, fold, sums):
    cdef Py_ssize_t count = len(label), rows, labels, folds = 1, least_fold = 0
    require_length(count, [row if at is None else at, fold, *sums.values()])
    if not count:
        return numpy_loops.tabulate(row, at, label, fold, sums)
    column = as_int32(label)
    labels = bound_of(column)
    row, at = as_int32(row), as_int32(at)
    rows = bound_of(row) if at is None or len(row) <= 2 * count else 2 * count + 1
    if at is not None and rows > 2 * count:  # The rows that are not read may hold anything.
        row, at = gathered(row, at), None
        rows = bound_of(row)
    if max(rows, labels) > 1 << 31:
        raise ValueError("An index is negative.")
    if fold is not None:
        fold = np.ascontiguousarray(fold, np.int64)
        if at is None and rows * labels <= min(4 * count, 1 << 30) and ascends(fold):
            cell, row, column, fold = cells_by_fold_order(row, column, fold, rows, labels)
            totals, (row, column, fold) = added_where_filled(cell, sums, [row, column, fold])
            return row, column, totals, fold
        least_fold = fold.min()
        folds = min(int(fold.max()) - int(fold.min()) + 1, MOST_COLUMNS + 1)
    if labels * folds > MOST_COLUMNS or rows > 8 * count + (1 << 16):
        return numpy_loops.tabulate(row, at, label, fold, sums)
    if fold is not None:
        column = with_folds(column, fold, least_fold, folds)

    cdef Py_ssize_t columns = labels * folds
    cdef bint is_dense = rows * columns <= min(count // 2 + 1024, 1 << 30)
    if is_dense and not sums:
        row, column, events = cells_by_table(row, at, column, rows, columns)
        totals = {"events": events}
    elif is_dense:
        totals = added(places_in_table(row, at, column, columns), sums, rows * columns)
        filled = totals["events"].nonzero()[0]
        row, column = np.divmod(filled.astype(np.int32), np.int32(columns))
        totals = {name: values.take(filled) for name, values in totals.items()}
    else:
        cell = row.copy() if at is None else gathered(row, at)
        if runs := runs_in_order(cell, column):
            row, column = cells_by_runs(cell, column, runs)
        elif rows * columns <= 256 * count:
            row, column = cells_by_bitmap(cell, column, rows, columns)
        else:
            row, column = cells_by_sorting(cell, column, rows, columns)
        totals, (row, column) = added_where_filled(cell, sums, [row, column])
    if fold is None:
        return row, column, totals, None
    return row, column, totals, without_folds(column, least_fold, folds)


cdef Py_ssize_t bound_of(const int32_t[::1] indices) except -1:
    """Return the greatest index plus 1. That exceeds 2³¹ if one is negative."""
    cdef Py_ssize_t i
    cdef uint32_t greatest = 0
    if indices.shape[0] > 2048:  # numpy takes longer to start, but has wider instructions.
        return int(np.asarray(indices).view(np.uint32).max()) + 1
    for i in range(indices.shape[0]):
        greatest = max(greatest, <uint32_t>indices[i])
    return <Py_ssize_t>greatest + 1


cdef bint ascends(const int64_t[::1] values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(1, values.shape[0]):
        if values[i] < values[i - 1]:
            return False
    return True


cdef gathered(const int32_t[::1] values, const int32_t[::1] at):
    cdef Py_ssize_t i
    result = np.empty(at.shape[0], np.int32)
    cdef int32_t[::1] out = result
    for i in range(at.shape[0]):
        out[i] = values[checked(at[i], values.shape[0])]
    return result


cdef with_folds(const int32_t[::1] label, const int64_t[::1] fold, int64_t least, int32_t folds):
    cdef Py_ssize_t i
    result = np.empty(label.shape[0], np.int32)
    cdef int32_t[::1] column = result
    for i in range(label.shape[0]):
        column[i] = label[i] * folds + <int32_t>(fold[i] - least)
    return result


cdef without_folds(int32_t[::1] column, int64_t least, uint32_t folds):
    """Turn columns into labels in place, and return their folds."""
    cdef Py_ssize_t i
    result = np.empty(column.shape[0], np.int64)
    cdef int64_t[::1] fold = result
    for i in range(column.shape[0]):
        fold[i] = least + <uint32_t>column[i] % folds
        column[i] = <uint32_t>column[i] // folds
    return result


cdef dict added(const int32_t[::1] cell, sums, Py_ssize_t cells):
    """Add up each sum by cell, and count the entries if `events` is not among the sums."""
    cdef Py_ssize_t i, at
    totals = {name: np.zeros(cells) for name in ("events", *sums)}
    cdef double[::1] out_a = totals["events"], out_b, out_c, out_d
    cdef const double[::1] a, b, c, d
    if "events" not in sums:
        for i in range(cell.shape[0]):
            out_a[cell[i]] += 1
    # Four at a time while they fit the cache, since additions to one cell wait for each other.
    names = list(sums)
    while len(names) >= 4 and cells < SMALL:
        a, b, c, d = [as_float64(sums[name]) for name in names[:4]]
        out_a, out_b, out_c, out_d = [totals[name] for name in names[:4]]
        for i in range(cell.shape[0]):
            at = cell[i]
            out_a[at] += a[i]
            out_b[at] += b[i]
            out_c[at] += c[i]
            out_d[at] += d[i]
        del names[:4]
    for name in names:
        add_by[int32_t](cell, as_float64(sums[name]), totals[name])
    return totals


cdef added_where_filled(cell, sums, keys):
    """Return the sums and the `keys` of the cells whose events do not add up to zero."""
    totals = added(cell, sums, len(keys[0]))
    if "events" not in sums or (filled := totals["events"] != 0).all():
        return totals, keys
    return {name: values[filled] for name, values in totals.items()}, [key[filled] for key in keys]


cdef places_in_table(
    const int32_t[::1] row, const int32_t[::1] at, const int32_t[::1] column, int32_t columns
):
    cdef Py_ssize_t i
    cdef bint is_all = at is None
    result = np.empty(column.shape[0], np.int32)
    cdef int32_t[::1] place = result
    for i in range(column.shape[0]):
        place[i] = row[i if is_all else checked(at[i], row.shape[0])] * columns + column[i]
    return result


cdef cells_by_table(
    const int32_t[::1] row,
    const int32_t[::1] at,
    const int32_t[::1] column,
    int32_t rows,
    int32_t columns,
):
    """Count the entries in a dense table. Return the rows, columns and counts of its cells."""
    cdef Py_ssize_t i, found = 0, filled = 0
    cdef bint is_all = at is None
    cdef int32_t r, c, held
    cdef int32_t[::1] table = np.zeros(rows * columns, np.int32)
    for i in range(column.shape[0]):
        table[row[i if is_all else checked(at[i], row.shape[0])] * columns + column[i]] += 1
    for i in range(table.shape[0]):
        filled += table[i] != 0
    # An empty cell is written too, and then overwritten, because a branch would cost more.
    arrays = np.empty(filled + 1, np.int32), np.empty(filled + 1, np.int32), np.empty(filled + 1)
    cdef int32_t[::1] out_row = arrays[0], out_column = arrays[1]
    cdef double[::1] out_count = arrays[2]
    for r in range(rows):
        for c in range(columns):
            held = table[r * columns + c]
            out_row[found], out_column[found], out_count[found] = r, c, held
            found += held != 0
    return [array[:filled] for array in arrays]


cdef Py_ssize_t runs_in_order(const int32_t[::1] row, const int32_t[::1] column) noexcept nogil:
    """Count the cells if the entries are in their order already. Otherwise return 0."""
    cdef Py_ssize_t i, found = 0
    cdef int64_t key, last = -1
    for i in range(row.shape[0]):
        key = <int64_t>row[i] << 32 | column[i]
        if key < last:
            return 0
        found += key != last
        last = key
    return found


cdef cells_by_runs(int32_t[::1] cell, const int32_t[::1] column, Py_ssize_t runs):
    """As `cells_by_bitmap`, for entries that are in order."""
    cdef Py_ssize_t i, found = -1
    cdef int64_t key, last = -1
    arrays = np.empty(runs, np.int32), np.empty(runs, np.int32)
    cdef int32_t[::1] out_row = arrays[0], out_column = arrays[1]
    for i in range(cell.shape[0]):
        key = <int64_t>cell[i] << 32 | column[i]
        found += key != last
        last = key
        out_row[found], out_column[found], cell[i] = cell[i], column[i], found
    return arrays


cdef cells_by_fold_order(
    const int32_t[::1] row,
    const int32_t[::1] label,
    const int64_t[::1] fold,
    Py_ssize_t rows,
    Py_ssize_t labels,
):
    """Return each entry's cell, and the cells' rows, labels and folds. The folds must ascend.

    A window's days come like that. A cell is then the next one of its row and label.
    """
    cdef Py_ssize_t i, key, r, c, count = row.shape[0], last = count - 1
    cdef int32_t turn = 1, found = 0, own, last_row = 0, last_label = 0
    cells = np.empty(count, np.int32)
    cdef int32_t[::1] cell = cells
    # For each row and label: the turn of the last fold that had it, and the number of its cells.
    cdef int32_t[:, ::1] table = np.zeros((rows * labels, 2), np.int32)
    for i in range(count):
        prefetch(&table[row[min(i + AHEAD, last)] * labels, 0])
        turn += i and fold[i] != fold[i - 1]
        key = row[i] * labels + label[i]
        own = table[key, 1] + (table[key, 0] != turn)
        found += own - table[key, 1]
        table[key, 0], table[key, 1], cell[i] = turn, own, own - 1

    # The first cell of each gets its row and label. One without cells is overwritten by the next.
    arrays = np.full(found + 1, -1, np.int32), np.empty(found + 1, np.int32)
    folds = np.empty(found, np.int64)
    cdef int32_t[::1] out_row = arrays[0], out_label = arrays[1]
    cdef int32_t[::1] first = np.empty(rows * labels, np.int32)
    cdef int64_t[::1] out_fold = folds
    found = 0
    for r in range(rows):
        for c in range(labels):
            out_row[found], out_label[found], first[r * labels + c] = r, c, found
            found += table[r * labels + c, 1]
    for i in range(found):
        own = out_row[i] >> 31
        out_label[i] = last_label = last_label & own | out_label[i] & ~own
        out_row[i] = last_row = max(last_row, out_row[i])
    for i in range(count):
        cell[i] += first[row[i] * labels + label[i]]
    for i in range(count):
        prefetch(&out_fold[cell[min(i + AHEAD, last)]])
        out_fold[cell[i]] = fold[i]
    return cells, arrays[0][:found], arrays[1][:found], folds


cdef cells_by_bitmap(int32_t[::1] cell, const int32_t[::1] column, uint64_t rows, uint64_t columns):
    """Return the rows and columns of the cells. Each has a bit, and its number is that bit's rank.

    `cell` holds each entry's row at first, and the number of its cell in the end.
    """
    cdef Py_ssize_t i, found = 0, words = rows * columns // 64 + 1
    cdef uint64_t place, word
    # Each word of bits is followed by the number of bits that are set before it.
    cdef uint64_t[::1] bits = np.zeros(2 * words, np.uint64)
    for i in range(cell.shape[0]):
        place = cell[i] * columns + column[i]
        bits[place >> 6 << 1] |= 1ULL << (place & 63)
    for i in range(words):
        bits[2 * i + 1] = found
        found += ones_in(bits[2 * i])
    arrays = np.empty(found, np.int32), np.empty(found, np.int32)
    cdef int32_t[::1] out_row = arrays[0], out_column = arrays[1]
    for i in range(cell.shape[0]):
        place = cell[i] * columns + column[i]
        word = bits[place >> 6 << 1] & ((1ULL << (place & 63)) - 1)
        found = bits[(place >> 6 << 1) + 1] + ones_in(word)
        out_row[found], out_column[found], cell[i] = cell[i], column[i], found
    return arrays


cdef inline uint64_t ones_in(uint64_t word) noexcept nogil:
    """Count the set bits. The compiler's builtin is a call, unless it may assume the instruction."""
    word -= word >> 1 & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL >> 56


cdef cells_by_sorting(
    int32_t[::1] cell, const int32_t[::1] column, Py_ssize_t rows, Py_ssize_t columns
):
    """As `cells_by_bitmap`, for a table that is too sparse even for that."""
    cdef Py_ssize_t i, r, start = 0, first, found = 0, count = cell.shape[0]
    cdef int32_t c
    cdef int32_t[::1] end = np.zeros(rows + 1, np.int32)
    for i in range(count):
        end[cell[i] + 1] += 1
    for r in range(rows):
        end[r + 1] += end[r]
    # Each entry's column, in the order of the rows. It is then replaced by the entry's cell.
    cdef int32_t[::1] in_order = np.empty(count, np.int32)
    for i in range(count):
        r = cell[i]
        cell[i] = end[r]
        in_order[end[r]] = column[i]
        end[r] += 1

    arrays = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32)
    cdef int32_t[::1] out_row = arrays[0], out_column = arrays[1]
    cdef int32_t[::1] seen_in = np.zeros(columns, np.int32), cell_of = np.empty(columns, np.int32)
    for r in range(rows):
        first = found
        for i in range(start, end[r]):
            c = out_column[found] = in_order[i]
            found += seen_in[c] != r + 1
            seen_in[c] = r + 1
        sort_few(&out_column[first], found - first)
        for i in range(first, found):
            out_row[i], cell_of[out_column[i]] = r, i
        for i in range(start, end[r]):
            in_order[i] = cell_of[in_order[i]]
        start = end[r]
    for i in range(count):
        cell[i] = in_order[cell[i]]
    return [array[:found].copy() for array in arrays]


cdef inline void sort_few(int32_t *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int32_t moving
    if count > 128:
        qsort(values, count, sizeof(int32_t), compare)
        return
    for i in range(1, count):
        moving, j = values[i], i
        while j and values[j - 1] > moving:
            values[j] = values[j - 1]
            j -= 1
        values[j] = moving


cdef int compare(const void *one, const void *other) noexcept nogil:
    return (<const int32_t *>one)[0] - (<const int32_t *>other)[0]


def grouped(group, Py_ssize_t groups):
    cdef const int32_t[::1] of = as_int32(group)
    cdef Py_ssize_t i
    sizes, places = np.zeros(groups, np.int64), np.empty(of.shape[0], np.int32)
    cdef int64_t[::1] end = sizes
    cdef int32_t[::1] place = places
    cdef Py_ssize_t ones = 0, next_zero = 0, next_one
    if groups == 2:  # The usual label. Its counts can stay in registers.
        for i in range(of.shape[0]):
            ones += checked(of[i], 2)
        end[0], end[1], next_one = of.shape[0] - ones, ones, of.shape[0] - ones
        for i in range(of.shape[0]):
            place[next_zero + (next_one - next_zero) * of[i]] = i
            next_zero, next_one = next_zero + 1 - of[i], next_one + of[i]
        return places, sizes
    for i in range(of.shape[0]):
        end[checked(of[i], groups)] += 1
    end = sizes.cumsum() - sizes
    for i in range(of.shape[0]):
        place[end[of[i]]] = i
        end[of[i]] += 1
    return places, sizes


# Held-out gain


def training_sums(starts, fold, values, bint only_earlier):
    require_length(len(starts), [fold, values])
    if fold is not None:
        return numpy_loops.training_sums(starts, fold, values, only_earlier)
    cdef const uint8_t[::1] is_first = np.ascontiguousarray(starts, bool).view(np.uint8)
    cdef const double[::1] value = as_float64(values)
    result = np.empty(len(starts))
    cdef double[::1] out = result
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(out.shape[0]):
        out[i] = total = 0 if is_first[i] else total
        total += value[i]
    if not only_earlier:
        total = 0
        for i in range(out.shape[0] - 1, -1, -1):
            out[i] += total
            total = 0 if is_first[i] else total + value[i]
    return result


cdef struct Products:
    # Sums of weight × ln(a ratio). The ratios of one weight are multiplied, and share a logarithm.
    double shifts[LANES]
    double totals[LANES]
    double ups[WEIGHTS][LANES]
    double downs[WEIGHTS][LANES]
    # The lanes of the least and the greatest shift. Products could overflow unless `are_moderate`.
    int count, least, greatest
    bint are_moderate


cdef int start_products(Products *own, const double[::1] shifts) except -1:
    cdef int k, weight
    if not 0 < shifts.shape[0] <= LANES:
        raise ValueError(f"There must be 1 to {LANES} shifts.")
    own.count, own.least, own.greatest, own.are_moderate = shifts.shape[0], 0, 0, True
    for k in range(LANES):
        own.shifts[k], own.totals[k] = shifts[min(k, own.count - 1)], 0
        own.are_moderate &= 1e-18 < own.shifts[k] < 1e18
        own.least = k if own.shifts[k] < own.shifts[own.least] else own.least
        own.greatest = k if own.shifts[k] > own.shifts[own.greatest] else own.greatest
    for weight in range(WEIGHTS):
        for k in range(LANES):
            own.ups[weight][k] = own.downs[weight][k] = 1
    return 0


cdef inline void add_ratio(Products *own, double weight, double up, double down) noexcept nogil:
    cdef int k, whole = <int>weight if 1 <= weight < WEIGHTS else 0
    if not (own.are_moderate & (whole == weight) & (0 <= up) & (up < 1e18) & (down < 1e18)):
        for k in range(own.count):
            own.totals[k] += weight * log1p((up - down) / (down + own.shifts[k]))
        return
    cdef double *ups = own.ups[whole]
    cdef double *downs = own.downs[whole]
    for k in range(LANES):
        own.ups[whole][k] *= up + own.shifts[k]
    for k in range(LANES):
        own.downs[whole][k] *= down + own.shifts[k]
    cdef double most = ups[own.greatest] + downs[own.greatest]
    if most > 1e130 or min(ups[own.least], downs[own.least]) < 1e-130:
        take_logarithms(own, whole)


cdef void take_logarithms(Products *own, int weight) noexcept nogil:
    cdef int k
    for k in range(LANES):
        if k < own.count and own.ups[weight][k] != own.downs[weight][k]:
            own.totals[k] += weight * log(own.ups[weight][k] / own.downs[weight][k])
        own.ups[weight][k] = own.downs[weight][k] = 1


cdef totals_of(Products *own):
    cdef int k, weight
    for weight in range(WEIGHTS):
        take_logarithms(own, weight)
    return np.array([own.totals[k] for k in range(own.count)])


def log_ratios(weight, above, below, shifts):
    require_length(len(weight), [above, below])
    cdef const double[::1] w = as_float64(weight), up = as_float64(above), down = as_float64(below)
    cdef Py_ssize_t i
    cdef Products products
    start_products(&products, as_float64(shifts))
    for i in range(w.shape[0]):
        if down[i] > 0:
            add_ratio(&products, w[i], up[i], down[i])
    return totals_of(&products)


cdef inline Py_ssize_t listed(uint64_t[::1] marks, int32_t[::1] present) noexcept nogil:
    """List the marked folds in ascending order, clear their marks, and return their number."""
    cdef Py_ssize_t at, found = 0
    cdef uint64_t word
    for at in range(marks.shape[0]):
        word, marks[at] = marks[at], 0
        while word:
            present[found] = 64 * at + lowest_bit(word)
            found += 1
            word &= word - 1
    return found


def held_out_log_ratios(row, label, fold, weight, priors, bint only_earlier, shifts):
    require_length(len(row), [label, fold, weight])
    cdef const int32_t[::1] rows = as_int32(row), labels = as_int32(label), folds = as_int32(fold)
    cdef const double[::1] w = as_float64(weight)
    cdef const double[:, ::1] prior = as_float64(priors)
    cdef Py_ssize_t i, f, start, end = 0, found, count = rows.shape[0], places = prior.shape[0]
    cdef double total, share
    cdef double[::1] in_fold = np.zeros(places), in_level = np.empty(places)
    cdef double[::1] later = np.empty(0 if only_earlier else count)
    cdef uint64_t[::1] marks = np.zeros(places // 64 + 1, np.uint64)
    cdef int32_t[::1] present = np.empty(places, np.int32)
    cdef Products products
    start_products(&products, as_float64(shifts))
    while end < count:
        start = end
        while end < count and rows[end] == rows[start]:
            f = checked(folds[end], places)
            in_fold[f] += w[end]
            marks[f >> 6] |= 1ULL << (f & 63)
            end += 1
        found, total = listed(marks, present), 0
        if only_earlier:
            for i in range(found):
                f = present[i]
                in_level[f], total, in_fold[f] = total, total + in_fold[f], 0
        else:
            for i in range(found):
                in_level[present[i]], total = total, total + in_fold[present[i]]
            total = 0
            for i in range(found - 1, -1, -1):
                f = present[i]
                in_level[f], total, in_fold[f] = in_level[f] + total, total + in_fold[f], 0
            total = 0
            for i in range(end - 1, start - 1, -1):
                later[i - start] = total
                total = total + w[i] if i > start and labels[i - 1] == labels[i] else 0
        total = 0
        for i in range(start, end):
            total = total if labels[i] == labels[max(i - 1, start)] else 0
            share = prior[folds[i], checked(labels[i], prior.shape[1])]
            if (share > 0) & (in_level[folds[i]] > 0):
                share = (total if only_earlier else total + later[i - start]) / share
                add_ratio(&products, w[i], share, in_level[folds[i]])
            total += w[i]
    return totals_of(&products)


def held_out_steps(row, fold, sums, means, trend, shrinkages, double usual):
    require_length(len(row), [fold, *sums.values()])
    require_length(len(means), trend or ())
    cdef bint is_time = trend is not None, has_z = "hz" in sums
    cdef const int32_t[::1] rows = as_int32(row), folds = as_int32(fold)
    cdef const double[::1] r = as_float64(sums["r"]), h = as_float64(sums["h"])
    cdef const double[::1] hz = as_float64(sums.get("hz")), shrinkage = as_float64(shrinkages)
    cdef const double[::1] mean = as_float64(means)
    cdef const double[::1] intercept = as_float64(trend[0] if is_time else means)
    cdef const double[::1] slope = as_float64(trend[1] if is_time else means)
    cdef Py_ssize_t i, k, f, start, end = 0, found, weighty
    cdef Py_ssize_t count = rows.shape[0], places = mean.shape[0]
    results = np.zeros(shrinkage.shape[0]), np.zeros(places), np.zeros(places + 1)
    cdef double[::1] removed = results[0], bets = results[1], crossings = results[2]
    # One level's Σr, Σh and Σhz in each fold; and its centred Σr and Σh in the folds after that.
    cdef double[:, ::1] own = np.zeros((places, 3)), later = np.zeros((places, 2))
    cdef uint64_t[::1] marks = np.zeros(places // 64 + 1, np.uint64)
    cdef int32_t[::1] present = np.empty(places, np.int32)
    cdef double squares = 0, freedom = 0, size = 0, both_sides = numpy_loops.BOTH_SIDES
    cdef double all_g, all_h, level_mean, g, own_h, step, before_r, before_h, before_hz
    cdef double training_g, training_h, spans
    while end < count:
        start = end
        while end < count and rows[end] == rows[start]:
            f = checked(folds[end], places)
            own[f, 0] += r[end]
            own[f, 1] += h[end]
            if has_z:
                own[f, 2] += hz[end]
            marks[f >> 6] |= 1ULL << (f & 63)
            end += 1
        found = listed(marks, present)
        all_g = all_h = before_r = before_h = before_hz = weighty = 0
        for i in range(found - 1, -1, -1):
            f = present[i]
            later[f, 0], later[f, 1] = all_g, all_h
            all_g += own[f, 0] - own[f, 1] * mean[f]
            all_h += own[f, 1]
            weighty += own[f, 1] > 0
        level_mean = all_g / all_h if all_h else 0
        freedom += max(weighty - 1, 0)
        for i in range(found):
            f = present[i]
            own_h = own[f, 1]
            g = own[f, 0] - own_h * mean[f]
            if own_h:
                squares += (g - own_h * level_mean) * (g - own_h * level_mean) / own_h
            if is_time:
                g = own[f, 0] - intercept[f] * own_h - slope[f] * own[f, 2]
                training_g = before_r - intercept[f] * before_h - slope[f] * before_hz
                training_h = before_h
                step = training_g / (training_h + usual)
                size += own_h * step * step
                bets[f] += own_h * step
                spans = (i > 0) & (min(before_h, all_h - before_h) >= both_sides * all_h)
                crossings[present[max(i - 1, 0)] + 1] += spans
                crossings[f + 1] -= spans
                before_r, before_hz = before_r + own[f, 0], before_hz + own[f, 2]
            else:
                training_g, training_h = before_r + later[f, 0], before_h + later[f, 1]
                before_r += g
            before_h += own_h
            for k in range(shrinkage.shape[0]):
                step = training_g / (training_h + shrinkage[k])
                removed[k] += step * (g - own_h * step / 2)
            own[f, 0] = own[f, 1] = own[f, 2] = 0
    steps = {"removed": results[0], "scatter": np.array([squares, freedom])}
    if is_time:
        steps |= {"exposure": np.append(size, results[1]), "crossings": results[2].cumsum()}
    return steps


# Numbers


def bin_numbers(values, at, int shift):
    """A bin is a slot of a hash table, which holds only its bounds: they imply its key."""
    values, at = np.ascontiguousarray(values), as_int32(at)
    bins = np.empty(len(values if at is None else at), np.int32)
    cdef int bits = min((2 * len(bins) + 1).bit_length(), 14)
    while True:
        bounds = np.zeros((1 << bits, 2), values.dtype)
        bounds[:, 0] = 1
        if values.dtype == np.int64:
            fits = fill_bins[int64_t](values, at, shift, bins, bounds.ravel())
        else:
            fits = fill_bins[double](values, at, shift, bins, bounds.ravel())
        if fits:
            return bins, bounds[:, 0], bounds[:, 1]
        bits += 2


cdef inline uint64_t bin_key(number value, int shift) noexcept nogil:
    cdef double wide = <double>value + 0.0  # −0.0 becomes 0.0.
    cdef uint64_t word
    if number is int64_t:
        if shift < 0:
            return <uint64_t>value
    memcpy(&word, &wide, 8)
    return word >> max(shift, 0)


cdef bint fill_bins(
    const number[::1] values, const int32_t[::1] at, int shift, int32_t[::1] bins, number[::1] bounds
) except -1 nogil:
    """Return False as soon as the table is too full."""
    cdef Py_ssize_t i, slot, slots = bounds.shape[0] // 2, room = slots * 5 // 8
    cdef bint is_all = at is None
    cdef number value, lower, upper
    cdef uint64_t key
    for i in range(bins.shape[0]):
        value = values[i if is_all else checked(at[i], values.shape[0])]
        key = bin_key(value, shift)
        # Neighbouring bins get neighbouring slots, with the two signs in turn, so the bins of a
        # smooth distribution never collide. After a collision, each key takes steps of its own.
        slot = (2 * key + (value < 0)) & (slots - 1)
        if number is double and shift < 0:  # Round values such as 0.0 and 1.0 have no low bits.
            slot = (key ^ key >> 32) * GOLDEN >> 32 & (slots - 1)
        elif not (number is double and value != value):
            # A tenth of a chunk's values widen their bin, so always writing is faster than asking.
            lower, upper = bounds[2 * slot], bounds[2 * slot + 1]
            if (bin_key(lower, shift) == key) & (lower <= upper):
                bounds[2 * slot] = value if value < lower else lower
                bounds[2 * slot + 1] = value if value > upper else upper
                bins[i] = slot
                continue
        while not ((bounds[2 * slot] <= value) & (value <= bounds[2 * slot + 1])):
            lower, upper = bounds[2 * slot], bounds[2 * slot + 1]
            if number is double and value != value:
                slot = slots
                break
            if lower > upper:
                if not room:
                    return False
                room -= 1
                bounds[2 * slot] = bounds[2 * slot + 1] = value
                break
            if bin_key(lower, shift) == key:
                bounds[2 * slot + (value > upper)] = value
                break
            slot = (slot + (mixed(key) | 1)) & (slots - 1)
        bins[i] = slot
    return True


cdef struct Sums:
    double events, weight, x, xx, y, yy, xy


def centred_sums(values, at, events, weight, y):
    """Sum around a typical value in one pass. If that was far from the mean, sum around the mean."""
    cdef const double[::1] x = as_float64(values), ys = as_float64(y)
    cdef const double[::1] counts = as_float64(events), weights = as_float64(weight)
    cdef const int32_t[::1] places = as_int32(at)
    cdef Py_ssize_t i, middle, count = len(at)
    require_length(count, [events, weight, y])
    for i in range(count):
        middle = (count // 2 + i) % count
        if isfinite(x[checked(places[middle], x.shape[0])]):
            break
    else:
        return None
    cdef double origin = x[places[middle]], from_y = 0 if y is None else ys[middle]
    cdef Sums s = sums_around(x, places, counts, weights, ys, origin, 0, from_y)
    cdef double mean_x = s.x / s.weight, dy = s.y / s.weight
    if isfinite(s.xx) and mean_x * s.x <= 0.95 * s.xx and dy * s.y <= 0.95 * s.yy:
        s.xx, s.yy, s.xy = s.xx - mean_x * s.x, s.yy - dy * s.y, s.xy - mean_x * s.y
    else:
        s = sums_around(x, places, counts, weights, ys, origin, mean_x, from_y + dy)
    cross = 0.0 if y is None else s.xy
    return s.events, s.weight, origin, mean_x, s.xx, from_y + dy, s.yy, cross


cdef Sums sums_around(
    const double[::1] x,
    const int32_t[::1] at,
    const double[::1] events,
    const double[::1] weight,
    const double[::1] y,
    double origin,
    double centre_x,
    double centre_y,
) except *:
    cdef Py_ssize_t i, start
    cdef bint has_events = events is not None, has_weight = weight is not None
    cdef bint has_y = y is not None
    cdef double value, w, dx, dy
    cdef Sums total = Sums(0, 0, 0, 0, 0, 0, 0), part
    for start in range(0, at.shape[0], BLOCK):
        part = Sums(0, 0, 0, 0, 0, 0, 0)
        for i in range(start, min(start + BLOCK, at.shape[0])):
            value = x[checked(at[i], x.shape[0])]
            if not isfinite(value):
                continue
            w, dx = weight[i] if has_weight else 1, (value - origin) - centre_x
            part.events += events[i] if has_events else 1
            part.weight += w
            part.x += w * dx
            part.xx += w * dx * dx
            if has_y:
                dy = y[i] - centre_y
                part.y += w * dy
                part.yy += w * dy * dy
                part.xy += w * dx * dy
        total.events += part.events
        total.weight += part.weight
        total.x += part.x
        total.xx += part.xx
        total.y += part.y
        total.yy += part.yy
        total.xy += part.xy
    return total


# Levels


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word += GOLDEN
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


def stir(uint64_t[::1] hashes, values, at):
    require_length(hashes.shape[0], [values if at is None else at])
    cdef const uint64_t[::1] words = np.ascontiguousarray(values, np.uint64)
    cdef const int32_t[::1] places = as_int32(at)
    cdef bint is_all = at is None
    cdef Py_ssize_t i
    cdef uint64_t word
    for i in range(hashes.shape[0]):
        word = hashes[i] ^ words[i if is_all else checked(places[i], words.shape[0])]
        hashes[i] = (word ^ word >> 32) * GOLDEN + 32


cdef struct Keys:
    # The buffers of an Arrow array, which must outlive this.
    Py_ssize_t count, offset, content_size
    bint is_text
    # The integers, or the offsets of the texts.
    const int64_t *words
    const uint8_t *content
    # NULL if no key is null.
    const uint8_t *validity


cdef Keys buffers_of(array) except *:
    if array.type not in (pa.int64(), pa.large_binary()):
        raise TypeError(f"Keys cannot be of the type {array.type}.")
    cdef Keys keys = Keys(len(array), array.offset, 0, array.type != pa.int64(), NULL, NULL, NULL)
    buffers = array.buffers()
    if keys.count:
        keys.words = <const int64_t *><size_t>buffers[1].address + keys.offset
    if array.null_count:
        keys.validity = <const uint8_t *><size_t>buffers[0].address
    if keys.is_text and buffers[2] is not None:
        keys.content = <const uint8_t *><size_t>buffers[2].address
        keys.content_size = buffers[2].size
    return keys


cdef inline int is_valid(const Keys *keys, Py_ssize_t i) noexcept nogil:
    cdef size_t bit = keys.offset + i
    return keys.validity[bit >> 3] >> (bit & 7) & 1 if keys.validity else 1


cdef void hash_block(Keys keys, Py_ssize_t first, uint64_t *hashes, int64_t *lengths) noexcept nogil:
    """Hash up to BLOCK keys. An integer has the length 0, and a null −1, whatever its bytes hold."""
    cdef Py_ssize_t i, count = min(keys.count - first, BLOCK)
    cdef const int64_t *words = keys.words + first
    for i in range(count):
        lengths[i] = words[i + 1] - words[i] if keys.is_text else 0
    if keys.validity:
        for i in range(count):
            lengths[i] |= is_valid(&keys, first + i) - 1
    if keys.is_text:
        for i in range(count):
            hashes[i] = hash_bytes(&keys, words[i], max(lengths[i], 0))
    else:
        for i in range(count):
            hashes[i] = mixed(words[i] & ~lengths[i])


cdef inline uint64_t hash_bytes(const Keys *keys, int64_t start, int64_t remaining) noexcept nogil:
    cdef uint64_t word, total = 0
    cdef Py_ssize_t j
    while True:
        if start + 8 <= keys.content_size:
            memcpy(&word, keys.content + start, 8)
            word &= (1ULL << 8 * remaining) - 1 if remaining < 8 else ~0ULL
        else:
            word = 0
            for j in range(remaining):
                word |= <uint64_t>keys.content[start + j] << 8 * j
        total += mixed(word + <uint64_t>remaining * GOLDEN)
        if remaining <= 8:
            return total
        start, remaining = start + 8, remaining - 8


def stable_hash(keys):
    cdef Keys own = buffers_of(keys)
    cdef Py_ssize_t start
    cdef int64_t[BLOCK] lengths
    result = np.empty(own.count, np.uint64)
    cdef uint64_t[::1] hashes = result
    for start in range(0, own.count, BLOCK):
        hash_block(own, start, &hashes[start], lengths)
    return result


cdef struct Slot:
    uint64_t hash
    int32_t length
    # The key's place plus 1; −1 for null, and 0 in an empty slot.
    int32_t code


cdef Slot[::1] grown(Slot[::1] old, Py_ssize_t slots):
    cdef Slot[::1] new = np.zeros(slots, [("hash", "u8"), ("length", "i4"), ("code", "i4")])
    cdef Py_ssize_t i, at
    for i in range(0 if old is None else old.shape[0]):
        if old[i].code:
            at = old[i].hash & (slots - 1)
            while new[at].code:
                at = (at + 1) & (slots - 1)
            new[at] = old[i]
    return new


def distinct(keys):
    cdef Keys own = buffers_of(keys)
    if own.count >= 1 << 31:
        raise ValueError("There are too many keys.")
    codes, firsts = np.empty(own.count, np.int32), np.empty(own.count, np.int32)
    cdef int32_t[::1] code = codes, first = firsts
    cdef Slot[::1] table = grown(None, 16 * BLOCK)
    cdef Py_ssize_t start
    cdef int32_t found = 0
    cdef int32_t[::1] small = np.zeros(SMALL + 1, np.int32) if are_mostly_small(own) else None
    for start in range(0, own.count, BLOCK):
        if 2 * (found + BLOCK) > table.shape[0]:
            table = grown(table, table.shape[0] * (4 if found < own.count // 4 else 2))
        found = look_up(own, start, table, small, &code[0], &first[0], found)
    if own.validity:  # Null's code is negative so far.
        np.minimum(codes.view(np.uint32), found, out=codes.view(np.uint32))
    return keys.take(firsts[:found]), codes


cdef bint are_mostly_small(Keys keys) noexcept nogil:
    cdef Py_ssize_t i, large = 0
    if keys.is_text or keys.count < SMALL // 8:
        return False
    for i in range(BLOCK):
        large += <uint64_t>keys.words[i] >= SMALL and is_valid(&keys, i) != 0
    return large < BLOCK // 4


cdef int32_t look_up(
    Keys keys,
    Py_ssize_t start,
    Slot[::1] table,
    int32_t[::1] small,
    int32_t *code,
    int32_t *first,
    int32_t found,
) noexcept nogil:
    """Give a block of keys their codes, and return how many distinct keys have now been found.

    `small` holds what a slot's `code` would, for each small integer and then for null.
    """
    cdef uint64_t[BLOCK] hashes
    cdef int64_t[BLOCK] lengths
    cdef Py_ssize_t i, count = min(keys.count - start, BLOCK)
    cdef size_t mask = table.shape[0] - 1
    cdef uint64_t word, kept
    cdef int32_t *held
    if small is None:
        hash_block(keys, start, hashes, lengths)
        for i in range(count):
            if mask >> 15 and i + 16 < count:
                prefetch(&table[hashes[i + 16] & mask])
            held = slot_of(&keys, start + i, hashes[i], lengths[i], &table[0], mask, first)
            if not held[0]:
                first[found] = start + i
                found += lengths[i] >= 0
                held[0] = found if lengths[i] >= 0 else -1
            code[start + i] = held[0] - 1
        return found
    small[SMALL] = -1
    for i in range(start, start + count):
        kept = -<uint64_t>is_valid(&keys, i)
        word = keys.words[i] & kept
        if word < SMALL:
            held = &small[word | (SMALL & ~kept)]
        else:
            held = slot_of(&keys, i, mixed(word), 0, &table[0], mask, first)
        if not held[0]:
            first[found] = i
            found += 1
            held[0] = found
        code[i] = held[0] - 1
    return found


cdef inline int32_t *slot_of(
    const Keys *keys,
    Py_ssize_t i,
    uint64_t hash,
    int64_t length,
    Slot *table,
    size_t mask,
    const int32_t *first,
) noexcept nogil:
    """Return the `code` of a key's slot, which is 0 if the key is new.

    The hash of up to 8 bytes is one to one, so only longer keys are compared.
    """
    cdef Slot *slot = &table[hash & mask]
    while slot.code:
        if slot.hash == hash and slot.length == <int32_t>length:
            if length <= 8 or are_equal(keys, i, first[slot.code - 1]):
                return &slot.code
        slot = &table[(slot - table + 1) & mask]
    slot.hash, slot.length = hash, length
    return &slot.code


cdef inline bint are_equal(const Keys *keys, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const int64_t *at = keys.words
    return not memcmp(keys.content + at[i], keys.content + at[j], at[i + 1] - at[i])


# Histories. A window slides from each range to the next, so ascending ranges take one pass.

cdef extern from "math.h":
    double ldexp(double, int) nogil
    double NAN

cdef enum:
    # A double's digits in base 2³² have the places −34 to 31, and a sum may carry into two more.
    LOWEST_PLACE = -34
    PLACES = 68


cdef checked_ranges(low, high, Py_ssize_t length):
    low, high = np.ascontiguousarray(low, np.int64), np.ascontiguousarray(high, np.int64)
    require_length(len(low), [high])
    cdef const int64_t[::1] lows = low, highs = high
    cdef Py_ssize_t i
    for i in range(lows.shape[0]):
        if not 0 <= lows[i] <= highs[i] <= length:
            raise IndexError("An index is out of range.")
    return low, high


def preceding(known, low, high, times):
    require_length(len(low), [times])
    low, high = checked_ranges(low, high, len(known))
    result = np.empty(len(low), np.int64)
    cdef const int64_t[::1] when = np.ascontiguousarray(known, np.int64), lows = low, highs = high
    cdef const int64_t[::1] time = np.ascontiguousarray(times, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i, start, stop, middle, step
    for i in range(out.shape[0]):
        start, stop = lows[i], highs[i]
        if i and start == lows[i - 1] and stop == highs[i - 1] and time[i] >= time[i - 1]:
            start, step = out[i - 1], 1
            while start + step <= stop and when[start + step - 1] < time[i]:
                start, step = start + step, 2 * step
            stop = min(start + step - 1, stop)
        while start < stop:
            middle = (start + stop) >> 1
            if when[middle] < time[i]:
                start = middle + 1
            else:
                stop = middle
        out[i] = start
    return result


cdef struct ExactSum:
    int64_t digits[PLACES]
    # Only the digits between these places can be other than 0.
    int first
    int last


cdef inline void add_exactly(
    ExactSum *total, const double *values, Py_ssize_t count, int64_t sign
) noexcept nogil:
    cdef uint64_t bits
    cdef int64_t own_sign, whole = 0
    cdef int place, shift, first = total.first, last = total.last
    cdef Py_ssize_t k
    for k in range(count):
        if -2147483648.0 < values[k] < 2147483648.0 and values[k] == <int64_t>values[k]:
            whole += <int64_t>values[k]
            continue
        memcpy(&bits, &values[k], 8)
        shift, own_sign = (bits >> 52) & 2047, sign * (1 - 2 * <int64_t>(bits >> 63))
        bits = (bits & ((<uint64_t>1 << 52) - 1)) | (<uint64_t>(shift > 0) << 52)
        shift = max(shift, 1) - 1075 - 32 * LOWEST_PLACE
        place, shift = shift >> 5, shift & 31
        total.digits[place] += own_sign * <int64_t><uint32_t>(bits << shift)
        total.digits[place + 1] += own_sign * <int64_t><uint32_t>(bits >> (32 - shift))
        total.digits[place + 2] += own_sign * <int64_t>(bits >> 32 >> (32 - shift))
        first, last = min(first, place), max(last, place + 2)
    if whole:
        total.digits[-LOWEST_PLACE] += sign * whole
        first, last = min(first, -LOWEST_PLACE), max(last, -LOWEST_PLACE)
    total.first, total.last = first, last


cdef inline double scaled(double value, int64_t power) noexcept nogil:
    """`ldexp`, which is slow to call."""
    cdef uint64_t bits = <uint64_t>(power + 1023) << 52
    cdef double factor
    memcpy(&factor, &bits, 8)
    return value * factor if -1023 < power < 1024 else ldexp(value, power)


cdef inline double rounded(const ExactSum *total) noexcept nogil:
    cdef int64_t digit, carry = 0
    cdef double found = 0
    cdef int place
    for place in range(total.first, total.last + 2):
        digit = total.digits[place] + carry
        carry = (digit + (<int64_t>1 << 31)) >> 32
        found += scaled(digit - carry * (<int64_t>1 << 32), 32 * (place + LOWEST_PLACE))
    return found


def range_sums(values, low, high):
    low, high = checked_ranges(low, high, len(values))
    result = np.empty(len(low))
    cdef const double[::1] value = as_float64(values)
    cdef const int64_t[::1] lows = low, highs = high
    cdef double[::1] out = result
    cdef Py_ssize_t i, k, start = 0, stop = 0
    cdef ExactSum total
    with nogil:
        total.first, total.last = 0, PLACES - 1
        for i in range(out.shape[0]):
            if i and highs[i] - lows[i] <= 1:
                out[i] = value[lows[i]] + 0.0 if highs[i] > lows[i] else 0
                continue
            # Starting anew may be less work than taking out what has left the window.
            if not i or lows[i] - start > stop - lows[i] or lows[i] < start or highs[i] < stop:
                for k in range(total.first, total.last + 1):
                    total.digits[k] = 0
                total.first, total.last = PLACES, -2
                start = stop = lows[i]
            add_exactly(&total, &value[stop], highs[i] - stop, 1)
            add_exactly(&total, &value[start], lows[i] - start, -1)
            start, stop = lows[i], highs[i]
            out[i] = rounded(&total)
    return result


def range_maxima(values, low, high):
    low, high = checked_ranges(low, high, len(values))
    result = np.empty(len(low))
    cdef const double[::1] value = as_float64(values)
    cdef const int64_t[::1] lows = low, highs = high
    cdef double[::1] out = result
    # The events that no later one in the window reaches, so their values descend.
    cdef int64_t[::1] queue = np.empty(value.shape[0] + 1, np.int64)
    cdef Py_ssize_t i, k, head = 0, tail = 0, start = 0, stop = 0
    for i in range(out.shape[0]):
        if lows[i] >= stop or lows[i] < start or highs[i] < stop:
            head, tail, stop = 0, 0, lows[i]
        for k in range(stop, highs[i]):
            if value[k] == value[k]:
                while tail > head and value[queue[tail - 1]] <= value[k]:
                    tail -= 1
                queue[tail] = k
                tail += 1
        start, stop = lows[i], highs[i]
        while head < tail and queue[head] < start:
            head += 1
        out[i] = value[queue[head]] if head < tail else NAN
    return result


def faded(key, period, sums, at):
    require_length(len(sums), [key, period])
    at, _ = checked_ranges(at, at + 1, len(sums))
    result = np.zeros(len(at))
    cdef const uint64_t[::1] keys = np.ascontiguousarray(key, np.uint64)
    cdef const int64_t[::1] periods = np.ascontiguousarray(period, np.int64), places = at
    cdef const double[::1] value = as_float64(sums)
    cdef double[::1] out = result
    cdef double total = 0
    cdef Py_ssize_t i, k, own = -1, reach = numpy_loops.HALF_LIVES
    with nogil:
        for i in range(out.shape[0]):
            if places[i] != own:
                own, total = places[i], 0
                for k in range(own - 1, -1, -1):
                    if keys[k] != keys[own] or periods[own] - periods[k] > reach:
                        break
                    total += scaled(value[k], periods[k] - periods[own])
            out[i] = total
    return result
