"""Proposes candidates in rounds. Each round builds on what the earlier ones found useful."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product

import numpy as np

from logsieve.computed.histories import LEAST_HEAVY_ROWS, LEAST_SAMPLED
from logsieve.features.history.windows import seconds_of
from logsieve.jobs.ablate.training import time_left
from logsieve.jobs.discover import candidates as make
from logsieve.jobs.discover.candidates import Candidate, Key
from logsieve.jobs.discover.ingredients import Ingredients
from logsieve.jobs.discover.sampling import Sampled, crossed
from logsieve.jobs.discover.search import LEAST_NATS, Search
from logsieve.kernels.arrays import Floats, Ints
from logsieve.models.trials import Raw
from logsieve.state.segments import WHOLE

# These windows suit a log of any pace. The others are chosen from its gaps.
_COUNTED = ("last1", "last3", "last10", "all")
_TIMED = 8
_ROUND_SPANS = {"s": (1, 2, 5, 10, 30), "m": (1, 2, 5, 10, 20, 30), "h": (1, 2, 3, 6, 12)}
_ROUND_SPANS |= {"d": (1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730)}
# How many of each go on: single keys to the first round, and single keys and pairs to the second.
_FIRST_KEYS, _KEYS, _PAIRS = 12, 6, 8
# So many keys go on in any case. Another needs this share of what the model gains from all keys.
_USUAL_KEYS, _LEAST_USE = 3, 0.03
# Other columns are followed in the past of so many keys, and so many of each kind are.
_KEYS_OF_COLUMNS, _SUBJECTS = 4, 3
# So many numbers, and so many categories, are combined in pairs.
_NUMBERS, _CATEGORIES = 14, 10
# A cross with more levels than this is offered only as its frequency or its target mean.
_MOST_LEVELS = 1_000
_LEVELS_FOR_A_MEAN = 10
_MOST_HEAVY_ROWS = 1_000_000


@dataclass
class Funnel:
    sampled: Sampled
    columns: Ingredients
    search: Search
    # The keys that are still followed, the most promising first, and the windows that are tried.
    keys: list[Key] = field(default_factory=list)
    windows: list[str] = field(default_factory=list)

    def run(self) -> list[Candidate]:
        rounds: dict[str, Callable[[], Iterable[Candidate]]] = {"columns": self._columns}
        if self.sampled.addresses:
            rounds = {"keys and the time": self._keys, "windows and pairs of keys": self._windows}
            rounds["other columns' past"] = self._past_values
        rounds["crosses and arithmetic"] = self._combinations
        run, start = self.sampled.run, time.perf_counter()
        for done, (what, propose) in enumerate(rounds.items()):
            doing = f"Trying {what} (round {done + 1} of {len(rounds)})"
            if done:  # The last choice and the test take about as long as two rounds.
                doing += time_left((time.perf_counter() - start) / done * (len(rounds) + 2 - done))
            with run.step("search", doing):
                candidates = list(filter(self.sampled.recipe.can_add, propose()))
            self.sampled.fetch(candidates, doing)
            with run.step("search", doing):
                self.search.consider(candidates)
            gaps = map(make.gap, self.keys)
            self.sampled.keep_only([*self.search.fit.chosen, *gaps, *self._parts_of_time])
        with run.step("search", "Dropping the features that held-out rows do not need"):
            return self.search.finish()

    @property
    def _label(self) -> str:
        return self.sampled.found.scales[WHOLE].rules.name

    @property
    def _label_adds_up(self) -> bool:
        return self.sampled.examples.classes <= 2

    @property
    def _parts_of_time(self) -> list[Candidate]:
        if not (addresses := self.sampled.addresses):
            return []
        parts = make.parts_of_time(addresses.periods.column, addresses.periods.form)
        return list(filter(self.sampled.recipe.can_add, parts))

    def _columns(self) -> Iterator[Candidate]:
        """Yield the side tables' columns, the log's unused ones, and what is fitted to levels."""
        columns = self.columns
        for one in dict.fromkeys([*columns.numbers, *columns.categories]):
            if one not in columns.in_use and one.family:
                yield one
            elif one not in columns.in_use and one in columns.numbers:
                yield make.unused(one)
        for one in columns.categories:
            yield from self._fitted(one, self._levels([one]))

    def _fitted(self, category: Candidate, levels: int) -> Iterator[Candidate]:
        """A fit reads all its rows, later ones too. With a time, histories take its place."""
        if not self.sampled.addresses:
            yield make.frequency(category)
            is_new = not category.parts and category not in self.columns.in_use
            if self._label_adds_up and (is_new or levels >= _LEVELS_FOR_A_MEAN):
                yield make.target_mean(category, self._label)

    def _keys(self) -> Iterator[Candidate]:
        yield from self._columns()
        yield from self._parts_of_time
        assert self.sampled.addresses
        if (now := self.sampled.addresses.periods.column).type == "time":
            for one in self.columns.times:
                # A time that lies ahead of some row may not have been known at any.
                if not np.any(np.asarray(self.sampled[one].values) > self.sampled.seconds):
                    yield make.arithmetic(Candidate(now.name), "subtract", one)
        keys: list[Key] = [(key.name,) for key in self.columns.keys if self._is_free((key.name,))]
        nats = self._persistence(keys)
        # Where nothing shows, the order stays as it is: ids first.
        self.keys = sorted(keys, key=lambda key: -max(nats[key], LEAST_NATS))[:_FIRST_KEYS]
        yield from self._histories(_COUNTED)

    def _windows(self) -> Iterator[Candidate]:
        singles = self._by_use(self.keys)[:_KEYS]
        total = sum(map(self._use, self.keys))
        singles[_USUAL_KEYS:] = [
            k for k in singles[_USUAL_KEYS:] if self._use(k) > _LEAST_USE * total
        ]
        self.windows = [*_COUNTED, *self._timed_windows(singles)]
        pairs = [a + b for a, b in combinations(singles, 2)]
        # In a thin sample a pair seldom repeats, so the best keys are paired in any case.
        usual = [a + b for a, b in combinations(singles[:_USUAL_KEYS], 2)]
        others = [(own.name,) for own in self.columns.keys if (own.name,) not in singles]
        pairs += [a + b for a, b in product(singles[:2], others)]
        pairs = [pair for pair in pairs if self._is_free(pair) and self._is_finer(pair)]
        nats = self._persistence(pairs) | dict.fromkeys(usual, np.inf)
        pairs = sorted((one for one in pairs if nats[one] > LEAST_NATS), key=lambda one: -nats[one])
        self.keys = [*singles, *pairs[:_PAIRS]]
        yield from self._histories(self.windows)

    def _histories(self, windows: Sequence[str]) -> Iterator[Candidate]:
        """Yield the gaps, counts and rates of the keys that are followed, and of all rows."""
        settings, addresses = self.sampled.recipe.settings, self.sampled.addresses
        assert addresses
        counts_events = settings.delay or settings.label_time or not self._label_adds_up
        for key in [*self.keys, *filter(self._is_free, [()])]:
            if self._label_adds_up:
                yield make.gap(key)
            # The number of all earlier rows only tells when a row was logged.
            for window in (one for one in windows if key or one != "all"):
                is_counted = window.startswith("last")
                if counts_events and not is_counted:
                    yield make.of_events(key, window, addresses.periods.column)
                if self._label_adds_up:
                    yield make.of_label(key, "sum" if is_counted else "rows", window, self._label)
                    # Over a few rows, the rate would move more with its prior than with them.
                    if window not in ("last1", "last3"):
                        yield make.of_label(key, "rate", window, self._label)

    def _past_values(self) -> Iterator[Candidate]:
        keys = self._by_use(self.keys)[:_KEYS_OF_COLUMNS]
        numbers = self._by_promise(self.columns.numbers)[: _SUBJECTS + 1]
        ids = self._by_promise(self.columns.ids)[:_SUBJECTS]
        for key in keys:
            windows = self._best_windows(key)
            for subject in (one for one in numbers if one.name not in key):
                for window in dict.fromkeys(["last1", "last10", "all", *windows]):
                    yield (mean := make.of_column(key, subject, "mean", window))
                    yield make.arithmetic(subject, "subtract", mean)
                    yield make.arithmetic(subject, "divide", mean)
                yield from (make.of_column(key, subject, "sum", window) for window in windows)
                for measure, window in product(("min", "max"), ("last10", "all")):
                    yield make.of_column(key, subject, measure, window)
            spans = ["all", *(w for w in self.windows if w[0].isdigit())]
            for subject in (one for one in ids if one.name not in key):
                for window in ["last10", *(spans if self._can_count(key, subject) else ())]:
                    yield make.of_column(key, subject, "distinct", window)
        if self._label_adds_up:
            yield from self._residuals(keys)
        for one in self.search.fit.chosen:
            if one.key is not None and one.family == "rate" and one.window != "last1":
                total, rows = (
                    make.of_label(one.key, measure, one.window, self._label)
                    for measure in ("sum", "rows")
                )
                yield from (total, make.arithmetic(total, "divide", rows))

    def _residuals(self, keys: Sequence[Key]) -> Iterator[Candidate]:
        """Yield how each key has fared against what another key's rate would have foretold."""
        sql = self.sampled.recipe.label_sql(self.sampled.found)
        against = [key for key in self._by_use(self.keys) if len(key) == 1][:_SUBJECTS]
        for key, other in product(keys, against):
            if other[0] not in key:
                subject = make.residual(other, self._label, sql)
                for window in self.windows:
                    yield make.of_column(key, subject, "mean", window)
                    # A mean of few rows is noisy; their sum less so.
                    if window.startswith("decay"):
                        yield make.of_column(key, subject, "sum", window)

    def _combinations(self) -> Iterator[Candidate]:
        for a, b in combinations(self._by_promise(self.columns.numbers)[:_NUMBERS], 2):
            yield from make.all_arithmetic(a, b)
        # Two windows of one history give its trend. Other sums of histories only blur their sense.
        histories = (one for one in self.search.fit.chosen if one.key is not None)
        for a, b in combinations(self.search.fit.strongest(histories), 2):
            if a.name.removesuffix(a.window) == b.name.removesuffix(b.window):
                yield make.arithmetic(a, "divide" if a.family == "count" else "subtract", b)
        for pair in combinations(self._by_promise(self.columns.categories)[:_CATEGORIES], 2):
            if (levels := self._levels(pair)) > max(self._levels([one]) for one in pair):
                if levels <= _MOST_LEVELS:
                    yield make.cross(pair)
                yield from self._fitted(make.cross(pair), levels)

    def _codes(self, columns: Iterable[Candidate]) -> Ints:
        return crossed([self.search.column(one).codes for one in columns])

    def _levels(self, columns: Iterable[Candidate]) -> int:
        return int(np.count_nonzero(np.bincount(self._codes(columns))))

    def _of_key(self, key: Key) -> list[Candidate]:
        return [one for one in self.columns.keys if one.name in key]

    def _is_finer(self, pair: Key) -> bool:
        """Whether a pair says more than one of its keys. An item and its category do not."""
        columns = self._of_key(pair)
        return self._levels(columns) > 1.02 * max(self._levels([one]) for one in columns)

    def _can_count(self, key: Key, subject: Candidate) -> bool:
        """Whether a reducer can hold a subject's distinct values over a key's long windows.

        Each tile of a heavy key gets all those values, so their number must not grow with the log.
        """
        sizes = np.bincount(self._codes(self._of_key(key)))
        rows = sizes * (self.sampled.log_rows / sizes.sum())
        heavy_rows = rows[(rows >= LEAST_HEAVY_ROWS) & (sizes >= LEAST_SAMPLED)].sum()
        return bool(heavy_rows <= _MOST_HEAVY_ROWS) or self._levels([subject]) <= _MOST_LEVELS

    def _is_free(self, key: Key) -> bool:
        """Whether the names of a key's histories are not those of other columns."""
        others = {make.prefix(own).casefold() for own in self.keys if own != key}
        prefix = make.prefix(key).casefold()
        starts = (f"{prefix}_past_", f"{prefix}_since_last")
        names = self.sampled.run.log.names
        return prefix not in others and not any(n.casefold().startswith(starts) for n in names)

    def _use(self, key: Key) -> float:
        """Return how much the model gains from a key's histories."""
        fit = self.search.fit
        return sum(fit.importance[one] for one in fit.chosen if one.key == key)

    def _by_use(self, keys: Iterable[Key]) -> list[Key]:
        return sorted(keys, key=lambda key: -self._use(key))

    def _by_promise(self, columns: Iterable[Candidate]) -> list[Candidate]:
        """Sort columns by what the model gains from them, or else would."""
        search = self.search

        def promise(one: Candidate) -> float:
            return max(search.fit.importance.get(one, 0), search.gain(search.column(one)))

        return sorted(dict.fromkeys(columns), key=lambda one: -promise(one))

    def _persistence(self, keys: Iterable[Key]) -> dict[Key, float]:
        """Return the nats by which a row's error follows from its key's sampled row before it.

        That tells without a scan which keys are likely to have a useful history. A pair counts
        only with what it shows beyond either of its keys.
        """
        residuals = self.search.fit.residuals
        seconds = self.sampled.seconds.take(self.sampled.searched)
        errors = np.full(len(seconds), np.nan)
        errors[residuals.rows] = residuals.slopes[0]
        in_order = residuals.rows.take(np.argsort(seconds.take(residuals.rows), kind="stable"))

        @cache
        def shown(key: Key) -> tuple[float, int]:
            """Return the nats, and how many rows have one before them."""
            codes = self._codes(self._of_key(key))
            rows = in_order.take(np.argsort(codes.take(in_order), kind="stable"))
            now, before = rows[1:], rows[:-1]
            follows = (codes[now] == codes[before]) & (seconds[now] > seconds[before])
            now, before = now[follows], before[follows]
            earlier = np.full((2, len(seconds)), np.nan)
            earlier[:, now] = errors[before], seconds[now] - seconds[before]
            gains = (self.search.gain(Raw(codes, own)) for own in (None, *earlier))
            return max(0, *gains), max(len(now), 1)

        def beyond_parts(key: Key) -> float:
            (nats, rows), parts = shown(key), [shown((name,)) for name in key if key[1:]]
            return nats - max((own * rows / count for own, count in parts), default=0)

        return {key: beyond_parts(key) for key in keys}

    def _timed_windows(self, keys: Sequence[Key]) -> list[str]:
        """Spread spans and half-lives from a few of a key's gaps to an eighth of the log."""
        seconds = self.sampled.seconds.take(self.sampled.searched)
        longest = max(float(np.diff(np.nanquantile(seconds, [0.01, 0.99]))[0]) / 8, 1)
        fetched = [make.gap(key) for key in keys if make.gap(key) in self.search.tried]
        gaps = [np.asarray(self.search.column(one).values) for one in fetched]
        usual = [float(np.median(own[own > 0])) for own in gaps if np.any(own > 0)]
        shortest = min(3 * min(usual, default=longest / 1_000), longest / 10)
        spans = map(_round_span, np.geomspace(shortest, longest, _TIMED))
        return list(dict.fromkeys(("decay" if at % 2 else "") + s for at, s in enumerate(spans)))

    def _best_windows(self, key: Key) -> list[str]:
        """Return the two timed windows that have served the key best, or else other keys."""
        fit = self.search.fit
        chosen = sorted(fit.strongest(fit.chosen), key=lambda one: one.key != key)
        timed = self.windows[len(_COUNTED) :]
        used = [one.window for one in chosen if one.window in timed]
        return list(dict.fromkeys([*used, *timed[len(timed) // 2 :]]))[:2]


def _round_span(seconds: Floats) -> str:
    spans = (f"{n}{unit}" for unit, own in _ROUND_SPANS.items() for n in own)
    return min(spans, key=lambda span: abs(np.log(seconds_of(span) / seconds)))
