"""The sampled rows, and each candidate's values in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from logsieve.engine.flow import Route, table_of
from logsieve.errors import INPUT_CHANGED, InputError
from logsieve.features.functions import Unsure
from logsieve.features.history.exchange import History
from logsieve.features.stages import Makers, Rows, RowStage
from logsieve.features.steps.number_ops import number_step
from logsieve.jobs.ablate.scans import draw
from logsieve.jobs.discover.candidates import Candidate
from logsieve.jobs.discover.config import Recipe
from logsieve.jobs.discover.ingredients import Ingredients
from logsieve.jobs.discover.task import Addresses, Fetched, FetchJob, values_at
from logsieve.jobs.run import Run
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.transform.steps import TargetMean
from logsieve.kernels.arrays import Floats, Ints, factorize, sum_by
from logsieve.models.examples import FOLDS, Examples, examples_of
from logsieve.models.sizing import SampleSize
from logsieve.models.trials import Matrix, Raw
from logsieve.sources.log import Log
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE

_SAMPLE = SampleSize(10_000_000, 20_000, 100_000, limit=100_000_000, narrowest=200)
# The rows' time is cut into this many stretches, of which the last fifth is the test.
_STRETCHES = 30
# Histories are worked out for this many times the sampled rows, so that a rare class has enough.
_SPARE = (1.2, 10)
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
    # The share of the log's rows from which the sample was drawn.
    share: float | None
    addresses: Addresses | None
    _columns: dict[Candidate, Raw]

    @staticmethod
    def drawn(
        run: Run, recipe: Recipe, screened: LabelFindings, columns: Ingredients, asked: int | None
    ) -> Sampled:
        by_name = {feature.name: feature for feature in screened.job.features}
        features = [by_name[one.name] for one in columns.columns] or screened.job.features[:1]
        job, addresses, share = replace(screened.job, features=features), None, None
        if periods := job.context.periods:
            addresses = Addresses(periods, [by_name[key.name] for key in columns.keys])
            share = _share(screened, _SAMPLE.rows(len(features), asked))
        log = recipe.log([], share) if share else None
        found, packed = draw(run, job, _SAMPLE, asked, addresses, log)
        assert found.sample
        examples = examples_of(found.sample, found.scales[WHOLE], job.baseline)
        if addresses:
            examples = replace(examples, day=_stretches(found.sample.columns["seconds"]))
        own = {}
        for one in columns.columns:
            codes, values = packed[one.name].codes, packed[one.name].values
            own[one] = Raw(codes, None if values is None else values.take(codes))
        return Sampled(run, recipe, found, examples, share, addresses, own)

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
    def _wanted(self) -> tuple[Ints, Ints]:
        return np.unique(self.sample.columns["address"], return_inverse=True)

    def fetch(self, candidates: Iterable[Candidate], doing: str) -> None:
        """Scan the log for the histories and derived columns that these need."""
        needed = (one for candidate in candidates for one in _scanned(candidate))
        if not (due := [one for one in dict.fromkeys(needed) if one not in self._columns]):
            return
        assert self.addresses
        due.sort(key=lambda one: one.key or ())
        with self.run.step("histories", doing):
            log = self.recipe.log(due, self.share)
        wanted, place = self._wanted
        job = FetchJob(self.addresses, wanted, [log.find(one.name, "discover") for one in due])
        with self.run.step("histories", doing):
            parts = _fetched_here(log, job, due)
        if not parts:
            shards = -(-len(wanted) * len(due) // _VALUES_IN_A_SHARD)
            parts = self.run.scan(job, "histories", log=log, shards=shards, doing=doing).results
        places = np.concatenate([part.places for part in parts])
        if len(places) != len(wanted):
            raise InputError(INPUT_CHANGED)
        order = np.argsort(places).take(place)
        for at, one in enumerate(due):
            values = np.concatenate([part.values[at] for part in parts]).take(order)
            self._columns[one] = _number(values)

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
            return _number(self._target_means(parts[0].codes))
        step = number_step(candidate.op, {"operator": [candidate.operator]})
        with np.errstate(all="ignore"):
            [values] = step([np.asarray(part.values, np.float64) for part in parts])
        return _number(values)

    def _target_means(self, codes: Ints) -> Floats:
        """A row of the search gets its level's mean in the other folds, as a row of a fit does."""
        examples, rows, levels = self.examples, self.searched, int(codes.max()) + 1
        y, weight, fold = (own.take(rows) for own in (examples.y, examples.weight, examples.fold))
        cell, prior = codes.take(rows).astype(np.intp) * FOLDS + fold, np.average(y, weights=weight)
        sums, sizes = (
            sum_by(cell, own, levels * FOLDS).reshape(levels, FOLDS)
            for own in (weight * (y - prior), weight)
        )
        total = sums.sum(axis=1, keepdims=True)
        size = sizes.sum(axis=1, keepdims=True) + TargetMean.model_fields["smoothing"].default
        means = (total / size)[:, 0].take(codes)
        means[rows] = ((total - sums) / (size - sizes)).ravel().take(cell)
        centre = 0 if examples.classes else examples.centre
        return centre + (prior + means) * examples.unit


def _fetched_here(log: Log, job: FetchJob, due: Sequence[Candidate]) -> list[Fetched]:
    """Run a short log's stages on the driver. Return nothing if they need a scan.

    Hundreds of columns take far longer to cross Spark's shuffles than to compute.
    """
    route = Route.of(replace(log, kept=()), [column.slot for column in job.columns])
    stages = [
        one.within_chunk() if isinstance(one, History) else getattr(one, "in_arrow", None) or one
        for one in route.stages
    ]
    is_short = log.rows and log.rows * max(len(route.stored), _NARROWEST) <= _VALUES_ON_THE_DRIVER
    if not is_short or not all(isinstance(one, RowStage) for one in stages):
        return []
    table, makers = table_of(log.frame.selectExpr(*route.stored)), Makers(stages)
    try:
        places, rows = job.found_in(Rows(table, makers))
        values = []
        # One key's sums are freed before the next key's are computed.
        for _, own in groupby(zip(due, job.new, strict=True), lambda pair: pair[0].key):
            chunk = Rows(table, makers)
            values += [values_at(chunk, column, rows) for _, column in own]
    except Unsure:
        return []
    return [Fetched(places, values)]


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


def _share(screened: LabelFindings, rows: int) -> float | None:
    target = screened.scales[WHOLE].target
    rarest = target.events.min() / target.events.sum() if target.task == "binary" else 1
    share = rows * np.clip(0.1 / rarest, *_SPARE) / screened.tally.rows_used
    return float(share) if share < 1 / 2 else None


def _stretches(seconds: Floats) -> Ints:
    """Cut the time into stretches of equally many rows. A row without a time is in the first."""
    known = seconds[~np.isnan(seconds)]
    starts = np.quantile(known, np.arange(1, _STRETCHES) / _STRETCHES, method="higher")
    return np.where(np.isnan(seconds), 0, np.unique(starts).searchsorted(seconds, "right"))
