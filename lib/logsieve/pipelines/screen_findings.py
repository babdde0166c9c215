"""From the shards' summaries to one label's tables, on the driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.config.screen import ScreenSettings
from logsieve.errors import listing
from logsieve.measures.features.feature import Findings, findings_of
from logsieve.measures.features.gains import GainScale
from logsieve.measures.features.interactions import interactions
from logsieve.measures.features.pairs import Pairs
from logsieve.measures.features.screening import ScreenJob
from logsieve.measures.features.shortlist import ranked, shortlist
from logsieve.measures.features.summary import ScreenSummary, SegmentSummary, joined, scales_of
from logsieve.measures.features.verdict import Judge, Thresholds
from logsieve.pipelines.run import Outcome, Rows
from logsieve.pipelines.screen_rates import rate_rows
from logsieve.pipelines.screen_tables import TABLES, pair_rows, screen_tables
from logsieve.state.sample import Sample
from logsieve.state.screen import Feature
from logsieve.state.segments import WHOLE, segment_name
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class LabelFindings:
    """The dictionaries are by segment."""

    job: ScreenJob
    tally: Tally
    scales: dict[str, GainScale]
    summaries: dict[str, SegmentSummary]
    one_class_segments: list[str | None]
    sample: Sample | None

    @staticmethod
    def of(job: ScreenJob, shards: Sequence[ScreenSummary]) -> list[LabelFindings]:
        """Every shard holds the whole tally and the whole label totals."""
        found = []
        for index, (_, rules) in enumerate(job.labels):
            shares = [shard.by_label[index] for shard in shards]
            first = shares[0]
            scales = scales_of(first.tally, first.labels, first.totals, rules)
            summaries = {k: joined([s.segments[k] for s in shares], v) for k, v in scales.items()}
            skipped = [segment_name(key) for key in first.totals if key not in scales]
            sample = next((share.sample for share in shares if share.sample), None)
            found.append(LabelFindings(job, first.tally, scales, summaries, skipped, sample))
        return found

    @cached_property
    def findings(self) -> dict[str, list[Findings]]:
        return {
            key: ranked(
                [findings_of(f, summary, self.scales[key]) for f in self._features(summary)]
            )
            for key, summary in self.summaries.items()
        }

    @property
    def coarse(self) -> list[Findings]:
        """The plain columns that a second scan could see more finely."""
        return [
            found for found in self.findings[WHOLE] if found.is_coarse and found.feature.column.slot
        ]

    def outcome(self, settings: ScreenSettings) -> Outcome:
        whole, tables = self.scales[WHOLE], dict[str, Rows]((name, []) for name in TABLES)
        thresholds = Thresholds(*(getattr(settings, field.name) for field in fields(Thresholds)))
        pairs = None
        if self.sample:
            pairs = Pairs(
                self.sample,
                self.findings[WHOLE][: limits.PAIRED_FEATURES],
                whole.target,
                settings.buckets,
            )
            crosses = (
                interactions(pairs, whole.target, thresholds.noise_nats)
                if settings.search_crosses
                else {}
            )
            tables["feature_pairs"] = pair_rows(pairs, settings.pairs, crosses)
        for key, findings in self.findings.items():
            judged = shortlist(findings, Judge(self.scales[key], thresholds), pairs)
            for name, rows in screen_tables(judged, self.scales[key].target).items():
                tables[name] += [row | {"segment": segment_name(key)} for row in rows]
        tables["feature_rates"] = rate_rows(self.findings, self.scales)
        record = {"sample_rows": len(self.sample or ())}
        return Outcome(whole.rules.name, self.tally, whole.target, tables, self._warnings(), record)

    def _features(self, summary: SegmentSummary) -> list[Feature]:
        """With each sparse column replaced by its most promising dimensions."""
        features = []
        for feature in self.job.features:
            if (promise := summary.promise.get(feature.name)) is None:
                features.append(feature)
                continue
            best = sorted(promise, key=lambda name: (-promise[name], name[:-1].encode()))
            for name in best[: self.job.top_dimensions]:
                column, is_number = Column(name, "", feature.column.type), name in summary.numbers
                features.append(Feature(column, as_number=is_number, as_category=not is_number))
        return features

    def _warnings(self) -> list[str]:
        noted = [found for found in self.findings[WHOLE] if found.reading.note]
        warnings = [f"Column {found.name!r} {found.reading.note}" for found in noted]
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
