"""Makes a window's tables from its stored days, without reading their logs again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from logsieve.columns.spec import Column
from logsieve.errors import listing
from logsieve.jobs.diversity.main import diversity_outcome
from logsieve.jobs.diversity.task import ENSEMBLE
from logsieve.jobs.evaluate.comparing import Dealing
from logsieve.jobs.evaluate.main import evaluation_outcome, gather
from logsieve.jobs.evaluate.task import EvaluationSummary
from logsieve.jobs.nightly.day_blocks import DayBlocks
from logsieve.jobs.nightly.day_task import DayPlan
from logsieve.jobs.nightly.drift import Drift
from logsieve.jobs.nightly.earlier_days import days_of_column
from logsieve.jobs.nightly.gauges import watched_segments
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.nightly.state_files import scan_files
from logsieve.jobs.nightly.usual import PATIENCE
from logsieve.jobs.nightly.window_task import Merge, WindowJob
from logsieve.jobs.periods import MOST_PERIODS
from logsieve.jobs.run import Outcome, Run
from logsieve.jobs.screen.measures.summary import LabelSummary, joined
from logsieve.jobs.screen.outcome import LabelFindings, screen_outcome
from logsieve.measures.task import usable_target
from logsieve.state.day import Day, DayColumn, Gauge
from logsieve.state.features import Feature, subject
from logsieve.state.labels import Labels, Totals
from logsieve.state.sample import Sample
from logsieve.state.segments import segment_name
from logsieve.state.subjects import SubjectStates
from logsieve.state.tally import Tally

# Level counts are merged in pieces of at most this size.
PIECE_BYTES = 128 << 20
_KINDS = {"numbers": "number", "levels": "category", "sparse": None}


@dataclass(frozen=True)
class FeatureDays:
    """The days that a feature is measured on: fewer than all if its column came or was retyped."""

    feature: Feature
    dates: tuple[str, ...]
    is_cut: bool
    # The earlier date that the newest day is compared with.
    reference: str | None


@dataclass(frozen=True)
class Window:
    plan: DayPlan
    settings: NightlySettings
    # The window's stored days, which end with the night's own.
    days: Sequence[Day]
    # All the days that the night may be compared with, in the window or before it.
    earlier: Sequence[Day]

    def measure(
        self, run: Run, sample: Sample | None, scores: Sample | None
    ) -> tuple[Outcome, list[Gauge]]:
        """Return the window's tables, and the gauges of each feature's drift on the newest day.

        The samples, of the features and of the models' scores, are the newest day's.
        """
        features, plan = self._feature_days(), self.plan
        known = {day.date: day for day in (*self.earlier, *self.days)}
        merges = [merge for own in features for merge in _feature_merges(own, known)]
        merges += self._model_merges()
        needed = [known[date] for date in sorted({d for merge in merges for d in merge.needed})]
        window = WindowJob(
            merges,
            {day.date: day.head for day in (*needed, *self.days)},
            {day.date: day.scored for day in needed if day.scored},
            {day.date: day.unlabelled for day in needed if day.counts_all_rows},
            replace(plan.screen.labels[0][1], positive=self.settings.positive),
            plan.screen.buckets,
            plan.screen.top_dimensions,
            plan.evaluation,
            watched_segments(self.days[-1]),
            self._day_blocks,
        )
        labels, moves = Labels.merge([day.head.labels for day in self.days])
        usable_target(Tally.merge([day.head.tally for day in self.days]), labels, window.rules)
        # Samples are not stored, so pairs of features are measured on the newest day.
        sample = sample.relabelled(moves[-1]) if sample else None
        with run.step("window", f"Merging the window of {self.days[-1].date}"):
            files = [file for day in needed for file in day.files]
            found = scan_files(run.spark, files, window)
            results = [(merge, found[str(number)]) for number, merge in enumerate(merges)]
        with run.step("measure", "Measuring"):
            outcome = self._features(window, features, results, sample)
            of_models = {merge.subject: own for merge, own in results if not merge.feature}
            for other in self._models(of_models, scores):
                tables, warnings = {**outcome.tables, **other.tables}, other.warnings
                outcome = replace(outcome, tables=tables, warnings=[*outcome.warnings, *warnings])
        return outcome, _drift_gauges(window, results)

    def _feature_days(self) -> list[FeatureDays]:
        newest, found = self.days[-1], []
        narrow = {f.name for f in self.plan.screen.features if f.column.is_float32}
        # By date, the features that alerted. None stands for the day's volume or label.
        alerted = {
            day.date: {
                g.feature
                for g in day.gauges
                if g.alerted and (g.feature or not (g.model or g.segment))
            }
            for day in self.earlier
        }
        for name in dict.fromkeys(name for day in reversed(self.days) for name in day.columns):
            days = days_of_column(name, self.days)
            *before, last = days_of_column(name, [*self.earlier, newest])
            recent = before[-PATIENCE:] if last is newest else []
            healthy = [day for day in recent if not alerted[day.date] & {name, None}]
            reference = (healthy or recent)[-1:]
            feature = _feature(
                name, [day.columns[name] for day in reference + days], name in narrow
            )
            is_cut = any(day.columns[name].is_cut for day in days)
            dates = tuple(day.date for day in days)
            found.append(FeatureDays(feature, dates, is_cut, reference[0].date if recent else None))
        return found

    @property
    def _scored_days(self) -> list[Day]:
        """The days with the newest day's models. Models are compared on rows that all scored."""
        models = list(self.days[-1].models.items())
        alike = [day for day in self.days if list(day.models.items()) == models]
        return [day for day in alike if day.scored and day.scored.tally.rows_used]

    @property
    def _day_blocks(self) -> DayBlocks | None:
        """Only comparisons have intervals, so without a baseline the stored blocks will do."""
        if not ((models := self.settings.of_models) and models.baseline):
            return None
        return DayBlocks.of([day.date for day in self._scored_days], MOST_PERIODS)

    def _model_merges(self) -> list[Merge]:
        days, names = self._scored_days, [f"model {name}" for name in self.days[-1].models]
        return [
            Merge(name, [day.date for day in days], sum(day.sizes[name] for day in days))
            for name in (*names, ENSEMBLE)
            if days and all(name in day.sizes for day in days)
        ]

    def _features(
        self,
        window: WindowJob,
        feature_days: Sequence[FeatureDays],
        results: Sequence[tuple[Merge, Any]],
        sample: Sample | None,
    ) -> Outcome:
        """Make the screen's tables. Features on the same days share one set of label totals."""
        everything = tuple(day.date for day in self.days)
        parts, warnings = [], []
        for dates in dict.fromkeys([everything, *(own.dates for own in feature_days)]):
            features = [own.feature for own in feature_days if own.dates == dates]
            if not window.can_judge(dates):
                names = listing(feature.name for feature in features)
                warnings.append(f"The days of {names} have one class, so they are not listed.")
                continue
            states, rules = window.merged([window.heads[date] for date in dates])
            totals = {key: own.cells for key, own in states.with_whole("totals", Totals).items()}
            own_sample = sample if dates == everything else None
            head = LabelSummary(states.tally, states.labels, totals, {}, own_sample)
            merged = [found.segments for m, found in results if m.feature and m.dates == dates]
            screen = replace(self.plan.screen, features=features)
            whole = joined(head, merged, rules, screen.top_dimensions)
            parts.append(LabelFindings.of_label(screen, rules, whole))
        outcome = screen_outcome(parts, self.settings)

        by_name = {own.feature.name: own for own in feature_days}
        for row in outcome.tables["features"]:
            # A dimension, such as tags[a], has its column's days.
            name = row["feature"]
            own = by_name.get(name) or next(by_name[n] for n in by_name if name.startswith(f"{n}["))
            row |= {"days": len(own.dates), "last_date": own.dates[-1], "levels_cut": own.is_cut}
        if partial := [own.feature.name for own in feature_days if own.dates != everything]:
            warnings.append(f"The columns {listing(partial)} are judged on their own days alone.")
        if cut := [own.feature.name for own in feature_days if own.is_cut]:
            warnings.append(
                f"Of {listing(cut)}, only a day's most frequent levels are stored, and the rest "
                "count as one. --kept-levels stores more."
            )
        return replace(outcome, warnings=[*outcome.warnings, *warnings])

    def _models(self, by_subject: dict[str, Any], scores: Sample | None) -> list[Outcome]:
        evaluation, days = self.plan.evaluation, self._scored_days
        if not (evaluation and days and (settings := self.settings.of_models)):
            return []
        head = SubjectStates.merge([day.scored for day in days if day.scored])
        summaries = [summary for name, summary in by_subject.items() if name != ENSEMBLE]
        grid = self._day_blocks
        for day in days:
            sums = grid.group_sums(day.date, day.group_sums) if grid else day.group_sums
            summaries.append(EvaluationSummary(head.tally, head.labels, {}, sums))
        target = usable_target(head.tally, head.labels, evaluation.label)
        found = gather(evaluation, summaries)
        dealing = Dealing(bool(evaluation.unit), grid.stretches if grid else 0)
        outcome = evaluation_outcome(
            evaluation, found, head.tally, target, settings.baseline, dealing
        )
        if len(days) < len(self.days):
            few = f"The models are judged on the {len(days)} of these days that all of them scored."
            outcome = replace(outcome, warnings=[*outcome.warnings, few])
        if self.plan.ensemble and ENSEMBLE in by_subject:
            moves = Labels.merge([day.scored.labels for day in days if day.scored])[1]
            scores = scores.relabelled(moves[-1]) if scores else None
            return [outcome, diversity_outcome(self.plan.ensemble, by_subject[ENSEMBLE], scores)]
        return [outcome]


def _feature(name: str, columns: Sequence[DayColumn], is_float32: bool) -> Feature:
    """Return the feature with the states that all its days have. In text files they can vary."""
    last: Any = columns[-1]
    as_number = all(column.as_number for column in columns)
    as_category = all(column.as_category for column in columns)
    kind = last.type
    if last.from_text and len({column.type for column in columns}) > 1:
        kind = "float" if as_number else "text"
    column = Column(name, "", kind, last.from_text, shape=last.shape, is_float32=is_float32)
    parents = tuple(Column(parent, "", "text") for parent in last.parents)
    return Feature(column, as_number, as_category, last.cap, parents=parents)


def _feature_merges(own: FeatureDays, known: dict[str, Day]) -> list[Merge]:
    merges = []
    for kind in own.feature.kinds:
        name = subject(kind, own.feature.name)
        size = sum(known[date].sizes[name] for date in own.dates)
        # Shard counts are often powers of two, so with this count stored shards need no split.
        pieces = 1 << (size // PIECE_BYTES).bit_length() if kind in ("levels", "sparse") else 1
        reference = own.reference if kind in _KINDS else None
        merges += [
            Merge(name, own.dates, size // pieces, piece, pieces, own.feature, reference)
            for piece in range(pieces)
        ]
    return merges


def _drift_gauges(window: WindowJob, results: Sequence[tuple[Merge, Any]]) -> list[Gauge]:
    pieces: dict[tuple[str, str, str, str], list[Drift]] = {}
    for merge, result in results:
        for key, drift in result.drift.items() if merge.reference else ():
            place = (merge.subject, key, merge.reference or "", merge.dates[-1])
            pieces.setdefault(place, []).append(drift)
    gauges = []
    for (name, key, *dates), drifts in pieces.items():
        kind, _, feature = name.partition(" ")
        own = Drift.merge(drifts).gauges(feature, _KINDS[kind], window.sides(dates, key))
        gauges += [replace(gauge, segment=segment_name(key)) for gauge in own]
    return gauges
