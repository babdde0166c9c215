"""Turns the shards' summaries into one label's tables, on the driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from logsieve import limits
from logsieve.columns.decode import key_texts
from logsieve.columns.spec import Column
from logsieve.errors import listing
from logsieve.jobs.run import Outcome
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.interactions import interactions
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.summary import (
    LabelSummary,
    ScreenSummary,
    SegmentSummary,
    scales_of,
)
from logsieve.jobs.screen.measures.verdict import (
    marks_position,
    ranked,
    shortlist,
    with_needed_parents,
)
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.screen.rates_table import rate_rows
from logsieve.jobs.screen.rows import pair_rows, segment_tables
from logsieve.jobs.screen.tables import TABLES
from logsieve.jobs.screen.task import ScreenJob
from logsieve.jobs.screen.typed_text import note_on_strings, sql_name_of
from logsieve.jobs.tables import RUNS, Rows
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import LabelRules
from logsieve.sources.lineage import holds
from logsieve.state.features import Feature, subject
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE, segment_name
from logsieve.state.tally import Tally

_LEAST_UNLABELLED = 20
_ALL_BUT_A_FEW = 0.999


@dataclass(frozen=True)
class LabelFindings:
    """What a scan found for one label. The dictionaries are keyed by segment."""

    job: ScreenJob
    tally: Tally
    scales: dict[str, GainScale]
    summaries: dict[str, SegmentSummary]
    one_class_segments: list[str | None]
    sample: Sample | None

    @staticmethod
    def of(job: ScreenJob, shards: Sequence[ScreenSummary]) -> list[LabelFindings]:
        by_label = zip(job.labels, job.join_shards(shards).by_label, strict=True)
        return [LabelFindings.of_label(job, rules, summary) for (_, rules), summary in by_label]

    @staticmethod
    def of_label(job: ScreenJob, rules: LabelRules, whole: LabelSummary) -> LabelFindings:
        scales = scales_of(whole.tally, whole.labels, whole.totals, rules)
        skipped = [segment_name(key) for key in whole.totals if key not in scales]
        return LabelFindings(job, whole.tally, scales, whole.segments, skipped, whole.sample)

    @cached_property
    def findings(self) -> dict[str, list[Findings]]:
        return {
            key: ranked(self._found(feature, key) for feature in self._features(summary))
            for key, summary in self.summaries.items()
        }

    @property
    def coarse(self) -> list[Findings]:
        """The plain columns that a second scan could see more finely."""
        return [f for f in self.findings[WHOLE] if f.is_coarse and f.feature.column.slot]

    def _found(self, feature: Feature, key: str) -> Findings:
        """Measure a feature in one segment, and add what is known of where its column came from."""
        found = Findings.of(feature, self.summaries[key], self.scales[key])
        leaks = self.job.leaks.get(found.scale.rules.name, ())
        columns = feature.parents or [feature.column]
        if any(holds(leak, column.name) for leak in leaks for column in columns):
            found = replace(found, knows_label=True)
        if found.coverage >= _ALL_BUT_A_FEW:
            found = replace(found, missing_with_label=self._missing_with_label.get(found.name, 0))
        for source, caveat in self.job.caveats.items():
            if any(holds(source, column.name) for column in columns):
                found = replace(found, caveat=caveat)
        sql_name = None if feature.parents else sql_name_of(found.name, self.job.strings)
        if found.category and feature.column.shape == "single" and sql_name:
            levels = [text for text in key_texts(found.category.top.keys, feature.column) if text]
            note = note_on_strings(found.name, sql_name, levels)
            found = replace(found, inferred=replace(found.inferred, note=note))
        return found

    @cached_property
    def _missing_with_label(self) -> dict[str, int]:
        """The features that most rows without a label lack too, each with the number of such rows.

        If that is most of the features, those rows are merely empty.
        """
        least = max(self.tally.excluded.get("no_label", 0) / 2, _LEAST_UNLABELLED)
        names = [feature.name for feature in self.job.features]
        counts = {n: self.tally.noted.get(subject("missing_without_label", n), 0) for n in names}
        lacking = {name: count for name, count in counts.items() if count >= least}
        return lacking if 2 * len(lacking) <= len(names) else {}

    def _features(self, summary: SegmentSummary) -> list[Feature]:
        """Return the features, with each vector or map replaced by its best dimensions."""
        features = []
        for feature in self.job.features:
            if (promise := summary.promise.get(feature.name)) is None:
                features.append(feature)
                continue
            for name in promise:
                column, is_number = Column(name, "", feature.column.type), name in summary.numbers
                features.append(Feature(column, as_number=is_number, as_category=not is_number))
        return features

    @property
    def warnings(self) -> list[str]:
        noted = [found for found in self.findings[WHOLE] if found.inferred.note]
        warnings = [f"Column {found.name!r} {found.inferred.note}" for found in noted]
        if leaks := [found.name for found in self.findings[WHOLE] if found.knows_label]:
            warnings.insert(
                0,
                f"The label leaks into {listing(leaks)} through --derive, so no held-out gain can "
                "be trusted there. --history KEY counts earlier labels without a leak. In SQL, end "
                "the window before the row: `rows between unbounded preceding and 1 preceding`.",
            )
        for name, count in self.summaries[WHOLE].dimensions.items():
            if count > self.job.top_dimensions:
                warnings.append(
                    f"Of the {count:,} dimensions of {name!r}, the {self.job.top_dimensions:,} "
                    "most promising are listed. --top-dimensions lists more."
                )
            elif not count:
                warnings.append(f"Column {name!r} is empty or zero in every row.")
        if self.one_class_segments:
            segments = listing(self.one_class_segments)
            warnings.append(f"The segments {segments} have only one class, and are not listed.")
        return warnings


def screen_outcome(parts: Sequence[LabelFindings], settings: ScreenSettings) -> Outcome:
    """Rank the features of all parts together.

    A screen has one part. In a nightly window, features that cover different days are in different
    parts, and the first part covers all days and holds the sample.
    """
    first = parts[0]
    tables: dict[str, Rows] = {table.name: [] for table in TABLES if table is not RUNS}
    whole, pairs = first.scales[WHOLE], None
    crosses: dict[tuple[str, str], float] = {}
    if first.sample:
        best = ranked(found for part in parts for found in part.findings[WHOLE])
        pairs = Pairs(first.sample, best[: limits.PAIRED_FEATURES], whole.target, settings.buckets)
        if settings.search_crosses:
            unfit = {found.name for found in best if marks_position(found, pairs)}
            crosses = interactions(pairs, whole, settings.noise_nats, unfit)
        tables["feature_pairs"] = pair_rows(pairs, settings.pairs, crosses)
    for key in first.scales:
        findings = [found for part in parts for found in part.findings.get(key, [])]
        judged = shortlist(findings, pairs, settings)
        # The search looks at all rows, and says nothing of a single segment.
        judged = with_needed_parents(judged, crosses if key == WHOLE else {})
        for name, rows in segment_tables(judged).items():
            tables[name] += [row | {"segment": segment_name(key)} for row in rows]
    tables["feature_rates"] = [row for part in parts for row in rate_rows(part.findings)]
    warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
    record = {"sample_rows": len(first.sample or ())}
    return Outcome(whole.rules.name, first.tally, whole.target, tables, warnings, record)
