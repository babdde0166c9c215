"""Reads a chunk's labels and weights once, into the form that every column's kernel shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from logsieve.columns.chunk import Chunk
from logsieve.columns.decode import key_texts, read_coded, read_floats
from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse
from logsieve.kernels import loops
from logsieve.kernels.arrays import Floats, Ints, Mask, ranked
from logsieve.state.cells import Cells
from logsieve.state.labels import CONTINUOUS_BINS, Labels, refuse_too_many_classes
from logsieve.state.ranges import Ranges
from logsieve.state.sieve import Sieve
from logsieve.state.units import SQUARED_WEIGHT_SUMS, unit_of

_PLAIN_SUMS = ("events", "rows", "weight", "weight_sq")


@dataclass(frozen=True)
class Roles:
    """The columns that say what happened on a row. With `impressions`, `label` counts clicks."""

    label: Column
    impressions: Column | None = None
    weight: Column | None = None
    label_bins: int = CONTINUOUS_BINS

    @property
    def columns(self) -> list[Column]:
        return [column for column in (self.label, self.impressions, self.weight) if column]


@dataclass(frozen=True)
class Entries:
    """The usable rows of a chunk, ordered by label.

    An entry is a row, except that a merged row (clicks out of impressions) gives one to each class.
    """

    # The kernel is fastest if these two are int32.
    row: Ints
    label: Ints
    # What each entry adds to its cell. Empty if each adds just one event.
    sums: dict[str, Floats]
    # The label's distance from the least value of its bin, in its unit. None if the bins are exact.
    offset: Floats | None
    labels: Labels
    fold: Ints | None = None

    @property
    def nbytes(self) -> int:
        return len(self.row) * (8 + 12 * (self.fold is not None) + 8 * len(self.sums))

    def count(self, codes: Ints) -> Cells:
        """Tabulate one code for each row of the chunk."""
        return self.cells(codes, self.row)

    def cells(self, codes: Ints, at: Ints | None = None) -> Cells:
        """Tabulate one code for each entry: the one in its place, or in its place among `at`."""
        if self.fold is None:
            return Cells.of(codes, self.label, self.sums, at=at)
        label, fold, pair = self._pairs
        cells = Cells.of(codes, pair, self.sums, at=at)
        of_cell = cells.label.astype(np.intp)
        return replace(cells, label=label.take(of_cell), fold=fold.take(of_cell))

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, Ints]:
        """The label and the fold of each pair of them that occurs, and each entry's pair."""
        assert self.fold is not None
        folds, place = ranked(self.fold)
        used, pair = ranked(self.label.astype(np.int64) * len(folds) + place)
        label, place = np.divmod(used, max(len(folds), 1))
        return label.astype(np.int32), folds.take(place), pair.astype(np.int32)

    def totals(self) -> Cells:
        if self.fold is None and not self.sums:
            return _counted(np.array([span.stop - span.start for span in self.spans]))
        return self.cells(np.zeros(len(self.row), np.int32))

    @property
    def weights(self) -> Floats:
        return self.sums["weight"] if "weight" in self.sums else np.ones(len(self.row))

    def spread(self, bounds: Ints) -> tuple[Entries, Ints]:
        """Repeat each entry for every item of its row, and also return each new entry's item.

        Row r's items lie from `bounds[r]` to `bounds[r + 1]`.
        """
        first = bounds.take(self.row)
        count = bounds.take(self.row + 1) - first
        entry = np.repeat(np.arange(len(first)), count)
        return self.take(entry), np.arange(len(entry)) + (first - np.cumsum(count) + count)[entry]

    def scaled(self, share: Floats) -> Entries:
        """Give each entry that share of its weight. It still counts as one physical row."""
        sums = {name: self.sums.get(name, np.ones(len(share))) for name in _PLAIN_SUMS}
        for name, squared in (("y", "y_w"), ("yy", "yy_w")):
            if name in self.sums:
                sums[squared] = self.sums[name]
        sums |= self.sums
        for name in sums.keys() - {"rows"}:
            sums[name] = sums[name] * (share**2 if name in SQUARED_WEIGHT_SUMS else share)
        return replace(self, sums=sums)

    @cached_property
    def spans(self) -> list[slice]:
        """The slice of the entries that holds each label."""
        labels = np.arange(len(self.labels) + 1, dtype=self.label.dtype)
        bounds = np.searchsorted(self.label, labels).tolist()
        return [slice(*pair) for pair in pairwise(bounds)]

    def row_sums(self) -> dict[str, Floats]:
        """Return the sums `events` and `weight`, where the entries have them."""
        return {name: sums for name, sums in self.sums.items() if name in ("events", "weight")}

    def label_values(self) -> Floats:
        """Return each entry's label as a number. A word counts as 0."""
        least = self.labels.least_values.take(self.label)
        return least if self.offset is None else least + self.offset * self.labels.units.label

    def select(self, entries: Mask) -> Entries:
        return self.take(np.flatnonzero(entries))

    def take(self, kept: Ints) -> Entries:
        return Entries(
            self.row.take(kept),
            self.label.take(kept),
            {name: values.take(kept) for name, values in self.sums.items()},
            None if self.offset is None else self.offset.take(kept),
            self.labels,
            None if self.fold is None else self.fold.take(kept),
        )


def read_entries(sieve: Sieve, roles: Roles) -> Entries:
    """Read the label and the weight, and leave out the rows that lack either."""
    if roles.impressions:
        return _merged_entries(sieve, roles, roles.impressions)
    numbers, word_codes, words = _read_label(sieve.chunk, roles.label)
    sieve.exclude("no_label", np.isnan(numbers) & (word_codes < 0))
    sieve.refuse(f"The label {roles.label.name!r} is infinite", np.isinf(numbers), roles.label)
    weight = _read_weight(sieve, roles)

    kept = None if sieve.usable.all() else np.flatnonzero(sieve.usable).astype(np.int32)
    # A word's number is NaN, which is binned after all numbers.
    ranges, label = Ranges.of(numbers, roles.label_bins, kept)
    used = np.zeros(0, np.intp)
    if words:
        is_word = label == len(ranges)
        codes = word_codes[sieve.usable][is_word]
        used = np.flatnonzero(np.bincount(codes))
        label[is_word] += np.searchsorted(used, codes)
    order, sizes = loops.grouped(label, len(ranges) + len(used))
    row = order if kept is None else kept.take(order)
    label = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    sums, offset = {}, None
    if weight is not None:
        weight = weight.take(row)
        in_unit = weight / unit_of(weight.sum() / max(len(weight), 1))
        sums = {"weight": weight, "weight_sq": in_unit**2}
    if not ranges.is_exact:
        least = np.append(ranges.lower, np.zeros(len(used))).take(label)
        offset = np.nan_to_num(numbers.take(row) - least) / unit_of(ranges.lower)
        sums["y"] = offset if weight is None else offset * weight
        sums["yy"] = sums["y"] * offset
        if weight is not None:
            sums["y_w"] = sums["weight_sq"] * offset
            sums["yy_w"] = sums["y_w"] * offset
    totals = Cells.of(np.zeros_like(row), label, sums) if sums else _counted(sizes)
    return Entries(row, label, sums, offset, Labels(ranges, [words[i] for i in used], totals))


def _counted(sizes: Ints) -> Cells:
    """Return the totals of so many plain rows of each label."""
    labels = np.arange(len(sizes))
    return Cells.of(np.zeros_like(labels), labels, {"events": sizes.astype(np.float64)})


def _merged_entries(sieve: Sieve, roles: Roles, impressions_column: Column) -> Entries:
    clicks = sieve.amount(roles.label, "no_label")
    impressions = sieve.amount(impressions_column, "no_impressions")
    too_many = clicks > impressions
    sieve.refuse("Clicks are above impressions", too_many, impressions_column, roles.label)
    sieve.exclude("no_impressions", impressions == 0)
    weight = _read_weight(sieve, roles)

    others = np.where(sieve.usable, impressions, 0) - np.where(sieve.usable, clicks, 0)
    by_class = [np.flatnonzero(sieve.usable & (events > 0)) for events in (others, clicks)]
    row = np.concatenate(by_class, dtype=np.int32)
    clicked = np.arange(len(row)) >= len(by_class[0])
    ranges, label = Ranges.of(clicked.astype(np.float64), roles.label_bins)
    events = np.where(clicked, clicks.take(row), others.take(row))
    scale = 1.0 if weight is None else weight.take(row)
    in_unit = scale / unit_of((events * scale).sum() / (events.sum() or 1))
    sums = {
        "events": events,
        "rows": (~clicked | (others.take(row) == 0)).astype(np.float64),
        "weight": events * scale,
        "weight_sq": (events * in_unit) ** 2,
        "weight_xy": clicked * events * others.take(row) * in_unit**2,
    }
    totals = Cells.of(np.zeros_like(row), label, sums)
    return Entries(row, label, sums, None, Labels(ranges, [], totals))


def _read_weight(sieve: Sieve, roles: Roles) -> Floats | None:
    if not roles.weight:
        return None
    weight = sieve.amount(roles.weight, "no_weight")
    sieve.exclude("zero_weight", weight == 0)
    return weight


def _read_label(chunk: Chunk, column: Column) -> tuple[Floats, Ints, list[str]]:
    """Return each row's number (or NaN), its place among the words (or −1), and the words."""
    if not column.from_text and column.type in ("integer", "float", "time"):
        return read_floats(chunk, column), np.full(len(chunk), -1, np.int8), []
    coded = read_coded(chunk, column)
    numbers = np.full(len(coded.keys), np.nan)
    if column.from_text and column.type != "boolean":
        parsed = parse(coded.keys, column)
        numbers = np.where(parsed.spelling == Spelling.CODE, np.nan, parsed.floats())
    used = np.bincount(coded.codes, minlength=len(numbers)) > 0
    word_keys = np.flatnonzero((used & np.isnan(numbers))[:-1])
    texts = [(text or "").strip() for text in key_texts(coded.keys.take(word_keys), column)]
    words = sorted(set(texts) - {""})
    refuse_too_many_classes(words)
    position = {word: index for index, word in enumerate(words)}
    word_of_key = np.full(len(numbers), -1)
    word_of_key[word_keys] = [position.get(text, -1) for text in texts]
    return numbers.take(coded.codes), word_of_key.take(coded.codes), words
