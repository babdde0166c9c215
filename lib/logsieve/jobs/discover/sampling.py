"""The sampled rows, and each candidate's values in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from pyspark.sql.types import BooleanType, IntegerType

from logsieve.columns.spec import Column
from logsieve.computed.histories import KeptRows
from logsieve.engine.flow import Route, table_of
from logsieve.errors import INPUT_CHANGED, InputError
from logsieve.features.functions import Unsure
from logsieve.features.history.definition import hashing
from logsieve.features.history.exchange import History
from logsieve.features.stages import Makers, Rows, RowStage
from logsieve.features.steps.number_ops import number_step
from logsieve.jobs.ablate.scans import draw
from logsieve.jobs.ablate.training import units_of
from logsieve.jobs.discover.candidates import Candidate
from logsieve.jobs.discover.config import Recipe
from logsieve.jobs.discover.ingredients import Ingredients
from logsieve.jobs.discover.task import PLACE, Addresses, Fetched, FetchJob, address_of, drawn
from logsieve.jobs.run import Run
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.transform.steps import TargetMean
from logsieve.kernels.arrays import Floats, Ints, Mask, factorize, ratio, sum_by
from logsieve.kernels.hashing import mixed
from logsieve.models.examples import FOLDS, Examples, examples_of
from logsieve.models.sizing import SampleSize
from logsieve.models.trials import Matrix, Raw
from logsieve.sources.log import Log
from logsieve.sources.roles import key_reading, reading_of
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE

_SAMPLE = SampleSize(10_000_000, 20_000, 100_000, limit=100_000_000, narrowest=200)
# The rows' time is cut into this many stretches, of which the last fifth is the test.
_STRETCHES = 30
# The sample is drawn from this many times its rows, so that a rare class has enough.
_SPARE = (1.2, 10)
# That pays only if it leaves at most this share of the log.
_MOST_THINNED = 0.5
# Those are chosen by a hash of at most so many of their columns.
_HASHED_COLUMNS = 12
# The driver works on so many threads.
THREADS = 3
# How many folds each fold, a column, lies before each other one, round a circle.
_APART = np.subtract.outer(np.arange(FOLDS), np.arange(FOLDS)) % FOLDS
_VALUES_IN_A_SHARD = 4_000_000
# The driver computes histories from up to so many of the log's values. A row counts as at least 20.
_VALUES_ON_THE_DRIVER, _NARROWEST = 5_000_000, 20


@dataclass
class Sampled:
    """Every array has an entry for each example, of the search and of the test alike."""

    run: Run
    recipe: Recipe
    found: LabelFindings
    examples: Examples
    addresses: Addresses | None
    # The usable rows of the whole log.
    log_rows: int
    _columns: dict[Candidate, Raw]

    @staticmethod
    def drawn(
        run: Run, recipe: Recipe, screened: LabelFindings, columns: Ingredients, asked: int | None
    ) -> Sampled:
        by_name = {feature.name: feature for feature in screened.job.features}
        features = [by_name[one.name] for one in columns.columns] or screened.job.features[:1]
        job, addresses, log = replace(screened.job, features=features), None, None
        if periods := job.context.periods:
            keys = (recipe.whole.single(key.name, "discover") for key in columns.keys)
            addresses = Addresses(periods, {key: key_reading(recipe.whole, key) for key in keys})
            log = _thinned(run.log, screened, _SAMPLE.rows(len(features), asked))
        found, packed = draw(run, job, _SAMPLE, asked, addresses, log)
        assert found.sample
        examples = examples_of(found.sample, found.scales[WHOLE], job.baseline)
        if addresses:
            examples = replace(examples, day=_stretches(found.sample.columns["seconds"]))
        own = {}
        for one in columns.columns:
            codes, values = packed[one.name].codes, packed[one.name].values
            own[one] = Raw(codes, None if values is None else values.take(codes))
        return Sampled(run, recipe, found, examples, addresses, screened.tally.rows_used, own)

    @property
    def sample(self) -> Sample:
        assert self.found.sample
        return self.found.sample

    @property
    def seconds(self) -> Floats:
        return self.sample.columns["seconds"].astype(np.float64)

    @property
    def searched(self) -> Ints:
        """The rows on which features are chosen. The test holds out later ones, or one fold."""
        return self.examples.splits[0].train

    @cached_property
    def _kept(self) -> KeptRows:
        keys, columns = self.addresses.keys if self.addresses else (), self.sample.columns
        return KeptRows({key.name: columns[f"key {key.name}"].view(np.uint64) for key in keys})

    def fetch(self, candidates: Iterable[Candidate], doing: str) -> None:
        """Scan the log for the histories and derived columns that these need."""
        needed = (one for candidate in candidates for one in _scanned(candidate))
        if not (due := [one for one in dict.fromkeys(needed) if one not in self._columns]):
            return
        due.sort(key=lambda one: one.key or ())
        with self.run.step("histories", doing):
            log, place = self._narrowed(self.recipe.log(due, self._kept), due)
            columns, wanted = [log.find(one.name, "discover") for one in due], int(place.max()) + 1
            parts = _fetched_here(log, columns, due)
        if not parts:
            job, shards = FetchJob(columns), -(-wanted * len(due) // _VALUES_IN_A_SHARD)
            parts = self.run.scan(job, "histories", log=log, shards=shards, doing=doing).results
        places = np.concatenate([part.places for part in parts])
        if len(places) != wanted:
            raise InputError(INPUT_CHANGED)
        order = np.argsort(places).take(place)
        for at, one in enumerate(due):
            values = np.concatenate([part.values[at] for part in parts]).take(order)
            self._columns[one] = _number(values)

    def _narrowed(self, log: Log, due: Sequence[Candidate]) -> tuple[Log, Ints]:
        """Keep only the rows that have a sampled row's address. Return each example's PLACE."""
        addresses = self.addresses
        assert addresses
        names = {name for one in due for part in one.with_parts() for name in part.key or ()}
        # The first key has the most values. With it, few other rows share an address.
        keys = [key for at, key in enumerate(addresses.keys) if key.name in names or not at]
        address = address_of(self.seconds, [self._kept.hashes[key.name] for key in keys])
        wanted, place = np.unique(address, return_inverse=True)
        hashed, kept = [hashing(addresses.keys[key], key.slot) for key in keys], log.next_kept
        needs = [addresses.periods.column.slot, *(stage.makes[0] for stage in hashed)]
        finding = RowStage(needs, [kept, PLACE], partial(addresses.found, wanted))
        log = log.computing([*hashed, finding], {kept: BooleanType(), PLACE: IntegerType()})
        return replace(log, kept=(*log.kept, kept)), place

    def keep_only(self, candidates: Iterable[Candidate]) -> None:
        """Free the fetched columns that these do not need."""
        kept = {one for candidate in candidates for one in _scanned(candidate)}
        self._columns = {c: v for c, v in self._columns.items() if c in kept or not c.is_scanned}

    def __getitem__(self, candidate: Candidate) -> Raw:
        """A step that learns from rows is fitted on those of the search."""
        if candidate in self._columns:
            return self._columns[candidate]
        if not candidate.op:  # Only the time is neither a column of the sample nor a step.
            return _number(self.seconds)
        parts = [self[part] for part in candidate.parts]
        if candidate.is_category:
            return Raw(crossed([part.codes for part in parts]), None)
        if candidate.op == "count":
            codes = parts[0].codes
            counts = np.bincount(codes.take(self.searched), minlength=codes.max() + 1)
            return _number(counts.astype(np.float64).take(codes))
        if candidate.op == "target":
            return _number(self._target_means(parts[0].codes, _APART > 0))
        step = number_step(candidate.op, {"operator": [candidate.operator]})
        with np.errstate(all="ignore"):
            [values] = step([np.asarray(part.values, np.float64) for part in parts])
        return _number(values)

    def in_search(self, candidate: Candidate) -> Raw:
        """Return its values in the rows of the search.

        In a target mean, no two of them may see each other's label. A model would be tested on
        the very pair that it had learnt from. So each fold learns from half of the others.
        """
        rows = self.searched
        if candidate.op == "target":
            one_way = (_APART > 0) & (_APART < FOLDS / 2)
            return _number(self._target_means(self[candidate.parts[0]].codes, one_way).take(rows))
        raw = self[candidate]
        codes = raw.codes.take(rows) if len(raw.codes) else raw.codes
        return Raw(codes, None if raw.values is None else raw.values.take(rows))

    def _target_means(self, codes: Ints, sources: Mask) -> Floats:
        """Like a fit's row, one of the search learns from its fold's column of `sources`."""
        examples, rows, levels = self.examples, self.searched, int(codes.max()) + 1
        fold = mixed(units_of(self.found, examples).astype(np.uint64)) % np.uint64(FOLDS)
        cell = codes.take(rows).astype(np.intp) * FOLDS + fold.take(rows).astype(np.intp)
        # The rows of the test learn from all folds.
        weight, sources = examples.weight.take(rows), np.c_[sources, np.ones(FOLDS)]
        sums, sizes = (
            sum_by(cell, own, levels * FOLDS).reshape(levels, -1) @ sources
            for own in (weight * examples.y.take(rows), weight)
        )
        prior = ratio(sums.sum(axis=0), sizes.sum(axis=0))
        smoothing = TargetMean.model_fields["smoothing"].default
        column = np.full(len(codes), FOLDS)
        column[rows] = fold.take(rows)
        means = ((sums + smoothing * prior) / (sizes + smoothing))[codes, column]
        centre = 0 if examples.classes else examples.centre
        return centre + means * examples.unit


def _fetched_here(log: Log, columns: Sequence[Column], due: Sequence[Candidate]) -> list[Fetched]:
    """Run a short log's stages on the driver. Return nothing if they need a scan.

    Hundreds of columns take far longer to cross Spark's shuffles than to compute.
    """
    route = Route.of(replace(log, kept=()), [column.slot for column in FetchJob(columns).columns])
    stages = [
        one.within_chunk() if isinstance(one, History) else getattr(one, "in_arrow", None) or one
        for one in route.stages
    ]
    is_short = log.rows and log.rows * max(len(route.stored), _NARROWEST) <= _VALUES_ON_THE_DRIVER
    if not is_short or not all(isinstance(one, RowStage) for one in stages):
        return []
    rows, makers = table_of(log.frame.selectExpr(*route.stored)), Makers(stages)
    # Each key's sums are freed once it is done. What its histories read is shared.
    read = [slot for one in route.stages if isinstance(one, History) for slot in one.needs]
    by_key = groupby(zip(due, columns, strict=True), lambda pair: pair[0].key)
    jobs = [FetchJob([column for _, column in own]) for _, own in by_key]
    try:
        known = dict(zip([PLACE, *read], Rows(rows, makers).all_of([PLACE, *read]), strict=True))
        with ThreadPoolExecutor(THREADS) as threads:
            parts = list(threads.map(lambda job: job.accumulate(Rows(rows, makers, known)), jobs))
    except Unsure:
        return []
    return [Fetched(parts[0].places, [values for part in parts for values in part.values])]


def crossed(columns: Sequence[Ints]) -> Ints:
    """Number the combinations of some columns' codes."""
    codes = columns[0].astype(np.int64)
    for other in columns[1:]:
        codes = factorize(codes * (int(other.max()) + 1) + other)[1].astype(np.int64)
    return codes


def _number(values: Matrix) -> Raw:
    return Raw(np.empty(0, np.intp), np.where(np.isinf(values), np.nan, values))


def _scanned(candidate: Candidate) -> list[Candidate]:
    if candidate.is_scanned:
        return [candidate]
    return [one for part in candidate.parts for one in _scanned(part)]


def _thinned(log: Log, screened: LabelFindings, rows: int) -> Log:
    """Spare the draw of so many rows most of a long log."""
    target = screened.scales[WHOLE].target
    rarest = target.events.min() / target.events.sum() if target.task == "binary" else 1
    if (share := rows * np.clip(0.1 / rarest, *_SPARE) / screened.tally.rows_used) >= _MOST_THINNED:
        return log
    own = [c for c in log.columns if c.shape == "single" and c.slot not in log.stage_types]
    own = sorted(own, key=lambda column: column.name not in log.time_names)[:_HASHED_COLUMNS]
    choose, kept = partial(drawn, [reading_of(log, one) for one in own], share), log.next_kept
    log = log.computing([RowStage([c.slot for c in own], [kept], choose)], {kept: BooleanType()})
    return replace(log, kept=(*log.kept, kept))


def _stretches(seconds: Floats) -> Ints:
    """Cut the time into stretches of equally many rows. A row without a time is in the first."""
    known = seconds[~np.isnan(seconds)]
    starts = np.quantile(known, np.arange(1, _STRETCHES) / _STRETCHES, method="higher")
    return np.where(np.isnan(seconds), 0, np.unique(starts).searchsorted(seconds, "right"))
