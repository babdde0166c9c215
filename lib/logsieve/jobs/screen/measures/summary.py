"""Reduces one shard's states to summaries, and joins the summaries of all shards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logsieve.errors import InputError
from logsieve.jobs.screen.measures.dimensions import best_dimensions
from logsieve.jobs.screen.measures.feature_summary import LevelSummary, NumberSummary
from logsieve.measures.gain_scale import GainScale
from logsieve.measures.target import LabelRules
from logsieve.measures.task import usable_target
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.copies import Fingerprints
from logsieve.state.features import Feature, subject
from logsieve.state.folds import part_of
from logsieve.state.labels import Labels, Totals
from logsieve.state.levels import Levels
from logsieve.state.numbers import Numbers
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE
from logsieve.state.sparse import Sparse
from logsieve.state.spellings import Spellings
from logsieve.state.subjects import Kind, SubjectStates
from logsieve.state.tally import Tally


@dataclass(frozen=True)
class SegmentSummary(Storable, tag="SegmentSummary"):
    """The features of one segment. Each dictionary is keyed by the feature's name."""

    numbers: dict[str, NumberSummary] = field(default_factory=dict)
    levels: dict[str, LevelSummary] = field(default_factory=dict)
    spellings: dict[str, Spellings] = field(default_factory=dict)
    # For a vector or map: its best dimensions with their scores, best first, and how many it has.
    promise: dict[str, dict[str, float]] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class LabelSummary(Storable, tag="LabelSummary"):
    tally: Tally
    labels: Labels
    # These two are keyed by segment.
    totals: dict[str, Cells]
    segments: dict[str, SegmentSummary]
    sample: Sample | None


@dataclass(frozen=True)
class ScreenSummary(Storable, tag="ScreenSummary"):
    by_label: list[LabelSummary]
    # Of the first label's rows, if the job looks for copies and this shard got them.
    fingerprints: Fingerprints | None = None


def dimension_name(column: str, key: str) -> str:
    return f"{column}[{key}]"


def scales_of(
    tally: Tally, labels: Labels, totals: dict[str, Cells], rules: LabelRules
) -> dict[str, GainScale]:
    """Return the scale of each segment with several classes. Refuse an unusable label."""
    whole = usable_target(tally, labels, rules)
    if rules.has_groups and whole.task == "multiclass":
        raise InputError("--group needs two classes or numeric grades. Add --positive.")
    for basis in rules.held_out:
        folds = totals[WHOLE].fold
        assert folds is not None
        if len(np.unique(part_of(folds, basis))) > 1:
            continue
        if basis == "units":
            raise InputError(
                "--unit needs several units, so that one can be predicted from others."
            )
        rules = replace(rules, held_out=tuple(one for one in rules.held_out if one != basis))
    whole = replace(whole, labels=replace(labels, totals=totals[WHOLE]))
    targets = {key: whole if key == WHOLE else whole.of_segment(c) for key, c in totals.items()}
    return {key: GainScale(target, rules) for key, target in targets.items() if target}


def scale_for(feature: Feature, scale: GainScale) -> GainScale:
    return replace(scale, fractional=True) if feature.column.shape == "list" else scale


def summarise(
    states: SubjectStates,
    rules: LabelRules,
    features: Sequence[Feature],
    buckets: int,
    top_dimensions: int,
) -> LabelSummary:
    totals = {key: held.cells for key, held in states.with_whole("totals", Totals).items()}
    scales = scales_of(states.tally, states.labels, totals, rules)
    found = {key: SegmentSummary() for key in scales}
    for feature in features:
        name = feature.name
        own_scales = {key: scale_for(feature, scale) for key, scale in scales.items()}
        for key, numbers in _judged(states, subject("numbers", name), Numbers, scales):
            whole = found[WHOLE].numbers.get(name)
            numbers = numbers.as_written() if feature.column.is_float32 else numbers
            summary = NumberSummary.of(numbers, own_scales[key], buckets, feature.cap, whole)
            found[key].numbers[name] = summary
        spelled = dict(_judged(states, subject("spellings", name), Spellings, scales))
        for key, spellings in spelled.items():
            found[key].spellings[name] = spellings
        is_measured = spelled and all(own.are_measured for own in spelled.values())
        if not is_measured or feature.column.type == "text":
            for key, levels in _judged(states, subject("levels", name), Levels, scales):
                found[key].levels[name] = LevelSummary.of(levels, own_scales[key])
        for key, sparse in _judged(states, subject("sparse", name), Sparse, scales):
            into, scale, as_zero = found[key], own_scales[key], feature.column.shape != "map"
            into.promise[name], into.dimensions[name] = {}, len(sparse.keys) + len(sparse.crowded)
            for index, promise, own in best_dimensions(sparse, scale, top_dimensions, as_zero):
                full_name = dimension_name(name, index)
                into.promise[name][full_name] = promise
                if isinstance(own, Numbers):
                    whole = found[WHOLE].numbers.get(full_name)
                    own = own.as_written() if feature.column.is_float32 else own
                    into.numbers[full_name] = NumberSummary.of(own, scale, buckets, None, whole)
                else:
                    into.levels[full_name] = LevelSummary.of(own, scale)
    sample = states.segments("sample", Sample).get(WHOLE)
    return LabelSummary(states.tally, states.labels, totals, found, sample)


def _judged(
    states: SubjectStates, name: str, kind: type[Kind], scales: dict[str, GainScale]
) -> list[tuple[str, Kind]]:
    """Return a subject's statistics for the segments that have more than one class."""
    return [(key, state) for key, state in states.with_whole(name, kind).items() if key in scales]


def joined(
    head: LabelSummary,
    shares: Sequence[dict[str, SegmentSummary]],
    rules: LabelRules,
    top_dimensions: int,
) -> LabelSummary:
    """Return `head` with the features of `shares`, which holds one dictionary for each shard."""
    segments = {
        key: _joined([share[key] for share in shares], scale, top_dimensions)
        for key, scale in scales_of(head.tally, head.labels, head.totals, rules).items()
    }
    return replace(head, segments=segments)


def _joined(shares: Sequence[SegmentSummary], scale: GainScale, top: int) -> SegmentSummary:
    whole, levels = SegmentSummary(), dict[str, list[LevelSummary]]()
    for share in shares:
        whole.numbers.update(share.numbers)
        whole.spellings.update(share.spellings)
        for name, summary in share.levels.items():
            levels.setdefault(name, []).append(summary)
        for name, count in share.dimensions.items():
            whole.dimensions[name] = whole.dimensions.get(name, 0) + count
            whole.promise.setdefault(name, {}).update(share.promise[name])
    for column, promise in whole.promise.items():
        best = sorted(promise, key=lambda name: (-promise[name], name[:-1].encode()))
        whole.promise[column] = {name: promise[name] for name in best[:top]}
        for name in best[top:]:
            whole.numbers.pop(name, None)
            levels.pop(name, None)
    whole.levels.update({n: LevelSummary.merge(parts, scale.target) for n, parts in levels.items()})
    return whole
