"""From stored days to the window's tables, without their logs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from logsieve.errors import listing
from logsieve.jobs.diversity.main import diversity_outcome
from logsieve.jobs.diversity.task import ENSEMBLE
from logsieve.jobs.evaluate.main import evaluation_outcome, gather
from logsieve.jobs.evaluate.task import EvaluationSummary
from logsieve.jobs.nightly.day_task import DayJob
from logsieve.jobs.nightly.drift import Drift
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.nightly.schema_drift import Span, spans_of
from logsieve.jobs.nightly.state_files import reduce_files
from logsieve.jobs.nightly.window_task import WindowJob, Work
from logsieve.jobs.run import Outcome, Run
from logsieve.jobs.screen.measures.summary import LabelSummary, joined
from logsieve.jobs.screen.outcome import LabelFindings, screen_outcome
from logsieve.measures.task import usable_target
from logsieve.state.day import Day, Gauge
from logsieve.state.features import subject
from logsieve.state.labels import Labels, Totals
from logsieve.state.sample import Sample
from logsieve.state.subjects import SubjectStates
from logsieve.state.tally import Tally

# Level counts are merged in pieces of at most this size.
PIECE_BYTES = 128 << 20
_KINDS = {"numbers": "number", "levels": "category"}


@dataclass(frozen=True)
class Window:
    """`days` ends with the night's own, and `earlier` are all that it is held against."""

    job: DayJob
    settings: NightlySettings
    days: Sequence[Day]
    earlier: Sequence[Day]

    def measured(self, run: Run, sample: Sample | None) -> tuple[Outcome, list[Gauge]]:
        """Also return how each feature's newest day differs from an earlier one."""
        spans, job = spans_of(self.days, self.earlier), self.job
        known = {day.date: day for day in (*self.earlier, *self.days)}
        works = [work for span in spans for work in _feature_works(span, known)]
        works += self._model_works()
        needed = [known[date] for date in sorted({d for work in works for d in work.needed})]
        window = WindowJob(
            works,
            {day.date: day.head for day in (*needed, *self.days)},
            {day.date: day.scored for day in needed if day.scored},
            replace(job.screen.labels[0][1], positive=self.settings.positive),
            job.screen.buckets,
            job.screen.top_dimensions,
            job.evaluation,
        )
        labels, moves = Labels.merge([day.head.labels for day in self.days])
        usable_target(Tally.merge([day.head.tally for day in self.days]), labels, window.rules)
        # Samples are not stored, so pairs rest on the newest day.
        sample = sample.relabelled(moves[-1]) if sample else None
        with run.step("window", f"Merging the window of {self.days[-1].date}"):
            files = [file for day in needed for file in day.files]
            shares = list(zip(works, reduce_files(run.spark, files, window), strict=True))
        with run.step("measure"):
            outcome = self._features(window, spans, shares, sample)
            for other in self._models([(w, share) for w, share in shares if not w.feature]):
                tables, warnings = {**outcome.tables, **other.tables}, other.warnings
                outcome = replace(outcome, tables=tables, warnings=[*outcome.warnings, *warnings])
        return outcome, _drift_gauges(window, shares)

    @property
    def _scored_days(self) -> list[Day]:
        """Those with the same models, since models are compared on the rows that all scored."""
        models = list(self.days[-1].models.items())
        alike = [day for day in self.days if list(day.models.items()) == models]
        return [day for day in alike if day.scored and day.scored.tally.rows_used]

    def _model_works(self) -> list[Work]:
        days, names = self._scored_days, [f"model {name}" for name in self.days[-1].models]
        return [
            Work(name, [day.date for day in days], sum(day.sizes[name] for day in days))
            for name in (*names, ENSEMBLE)
            if days and all(name in day.sizes for day in days)
        ]

    def _features(
        self,
        window: WindowJob,
        spans: Sequence[Span],
        shares: Sequence[tuple[Work, Any]],
        sample: Sample | None,
    ) -> Outcome:
        """Features that rest on the same days share their totals."""
        everything = tuple(day.date for day in self.days)
        parts, warnings = [], []
        for dates in dict.fromkeys([everything, *(span.dates for span in spans)]):
            features = [span.feature for span in spans if span.dates == dates]
            if not window.can_judge(dates):
                names = listing(feature.name for feature in features)
                warnings.append(f"The days of {names} have one class, so they are not listed.")
                continue
            states, rules = window.merged([window.heads[date] for date in dates])
            totals = {key: held.cells for key, held in states.with_whole("totals", Totals).items()}
            own_sample = sample if dates == everything else None
            head = LabelSummary(states.tally, states.labels, totals, {}, own_sample)
            own = [share.segments for w, share in shares if w.feature and w.dates == dates]
            screen = replace(self.job.screen, features=features)
            whole = joined(head, own, rules, screen.top_dimensions)
            parts.append(LabelFindings.of_label(screen, rules, whole))
        outcome = screen_outcome(parts, self.settings)

        by_name = {span.feature.name: span for span in spans}
        for row in outcome.tables["features"]:
            # A dimension, such as tags[a], has its column's days.
            name = row["feature"]
            span = by_name.get(name) or next(
                s for n, s in by_name.items() if name.startswith(f"{n}[")
            )
            row |= {"days": len(span.dates), "last_date": span.dates[-1], "levels_cut": span.is_cut}
        if partial := [span.feature.name for span in spans if span.dates != everything]:
            warnings.append(f"The columns {listing(partial)} are judged on their own days alone.")
        if cut := [span.feature.name for span in spans if span.is_cut]:
            warnings.append(
                f"Of {listing(cut)}, only a day's most frequent levels are stored, and the rest "
                "count as one. --kept-levels stores more."
            )
        return replace(outcome, warnings=[*outcome.warnings, *warnings])

    def _models(self, shares: Sequence[tuple[Work, Any]]) -> list[Outcome]:
        evaluation, of_models, days = (
            self.job.evaluation,
            self.settings.of_models,
            self._scored_days,
        )
        if not (evaluation and of_models and days):
            return []
        head = SubjectStates.merge([day.scored for day in days if day.scored])
        summaries = [share for work, share in shares if work.subject != ENSEMBLE]
        summaries += [EvaluationSummary(head.tally, head.labels, {}, d.group_sums) for d in days]
        target = usable_target(head.tally, head.labels, evaluation.label)
        found = gather(evaluation, summaries)
        outcome = evaluation_outcome(evaluation, found, head.tally, target, of_models.baseline)
        if len(days) < len(self.days):
            fewer = (
                f"The models are judged on the {len(days)} of these days that all of them scored."
            )
            outcome = replace(outcome, warnings=[*outcome.warnings, fewer])
        votes = [share for work, share in shares if work.subject == ENSEMBLE]
        return [outcome] + [
            diversity_outcome(self.job.ensemble, v) for v in votes if self.job.ensemble
        ]


def _feature_works(span: Span, known: dict[str, Day]) -> list[Work]:
    works = []
    for kind in span.feature.kinds:
        name = subject(kind, span.feature.name)
        size = sum(known[date].sizes[name] for date in span.dates)
        # A power of two, as shard counts often are, so that stored shards need not be split.
        pieces = 1 << (size // PIECE_BYTES).bit_length() if kind in ("levels", "sparse") else 1
        reference = span.reference if kind in _KINDS else None
        works += [
            Work(name, span.dates, size // pieces, piece, pieces, span.feature, reference)
            for piece in range(pieces)
        ]
    return works


def _drift_gauges(window: WindowJob, shares: Sequence[tuple[Work, Any]]) -> list[Gauge]:
    pieces: dict[str, list[tuple[Work, Drift]]] = {}
    for work, share in shares:
        if work.reference:
            pieces.setdefault(work.subject, []).append((work, share.drift))
    gauges = []
    for name, held in pieces.items():
        (kind, _, feature), work = name.partition(" "), held[0][0]
        scales = [window.scale_of(date) for date in (work.reference or "", work.dates[-1])]
        gauges += Drift.merge([drift for _, drift in held]).gauges(feature, _KINDS[kind], scales)
    return gauges
