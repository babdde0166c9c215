"""The features to choose from, the sampled rows to judge them on, and what a method returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from logsieve.errors import InputError, suggestion
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.verdict import ids_of_time
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.select.options import SelectSettings
from logsieve.jobs.tables import Rows
from logsieve.kernels.arrays import Floats, Ints, Values, steadied
from logsieve.kernels.float32 import from_widened
from logsieve.kernels.hashing import sampled_levels
from logsieve.measures.target import Target
from logsieve.models.column_options import Layout
from logsieve.models.examples import Examples, content_hashes, examples_of, standard_error
from logsieve.models.trials import Model, Raw, Trials
from logsieve.state.features import subject
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE, sampled_segment

# A step that removes no more loss than this may be chance. The screen's default bar is the same.
NOISE_NATS = 5.0
# More features have stopped helping once all the rest would add less than this share of the gain.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Candidates:
    """The features, which the methods refer to by their index in the input's column order."""

    # The findings come from all rows, while `pairs` and `examples` come from the sample.
    findings: Sequence[Findings]
    target: Target
    pairs: Pairs
    examples: Examples
    in_use: list[int]
    # Maps a redundant feature's name to that of the stronger feature which it repeats.
    repeats: Mapping[str, str]
    seed: int
    layout: Layout

    @staticmethod
    def of(
        label: LabelFindings,
        features: Rows,
        in_use: list[str],
        named: Sequence[str],
        settings: SelectSettings,
    ) -> Candidates:
        """`features` are the screen's rows, and `in_use` names columns or single dimensions.

        `named` are the columns that --features names, in its order.
        """
        assert label.sample
        scale, by_column = label.scales[WHOLE], _by_column(label)
        findings = [found for own in by_column.values() for found in own]
        pairs = Pairs(label.sample, findings, scale.target, settings.buckets)
        if unknown := set(in_use) - pairs.place.keys() - by_column.keys():
            raise InputError(
                f"--in-use: {min(unknown)!r} is not among the dimensions that were measured."
                f"{suggestion(min(unknown), pairs.names)}"
            )
        parts = {column: [found.name for found in own] for column, own in by_column.items()}
        in_use, named = ([n for c in own for n in parts.get(c, [c])] for own in (in_use, named))
        layout = Layout.of(pairs.names, in_use, named, [bool(f.number) for f in findings])
        # A cross that adds nothing to its parent is no copy of it.
        crosses = {found.name for found in findings if found.feature.parents}
        repeats = {
            row["feature"]: row["redundant_with"]
            for row in features
            if isinstance(row["redundant_with"], str) and row["feature"] not in crosses
        }
        examples = examples_of(label.sample, scale, label.job.baseline)
        examples = _within_groups(examples, label.sample) if scale.rules.has_groups else examples
        used = sorted(layout.in_use)
        made = Candidates(
            findings, scale.target, pairs, examples, used, repeats, settings.seed, layout
        )
        if not made.free:
            raise InputError(
                "There is nothing to choose from: every feature is constant, in use, tied to the "
                "label, or an id of time."
            )
        return made

    @cached_property
    def ids_of_time(self) -> list[int]:
        places = {self.pairs.place[name] for name in ids_of_time(self.findings, self.pairs)}
        return sorted(places - set(self.in_use))

    @cached_property
    def outcomes(self) -> list[int]:
        """Those that are missing only where the label is."""
        places = {i for i, found in enumerate(self.findings) if found.missing_with_label}
        return sorted(places - set(self.in_use))

    @cached_property
    def free(self) -> list[int]:
        """Those that may be chosen: not constant, in use, tied to the label or an id of time."""
        barred = {i for i, f in enumerate(self.findings) if f.is_constant or f.knows_label}
        barred |= {*self.outcomes}
        return sorted(set(range(len(self.findings))) - barred - {*self.in_use, *self.ids_of_time})

    @cached_property
    def family(self) -> Ints:
        """For each feature, the index of the one that it repeats, or else its own."""
        return np.array([self.pairs.place[self.repeats.get(n, n)] for n in self.pairs.names])

    @cached_property
    def originals_first(self) -> list[int]:
        """The free features with copies last, so that a tie goes to the one the screen kept."""
        return sorted(self.free, key=lambda index: bool(self.family[index] != index))

    @cached_property
    def gains(self) -> Floats:
        """Each feature's gain alone, as the screen ranks it."""
        return np.array([found.share for found in self.findings])

    @cached_property
    def by_promise(self) -> tuple[list[int], list[int]]:
        """The free features by their gain: those that repeat no other, and those that do."""
        seen, firsts, repeats = set(self.family[self.in_use]), list[int](), list[int]()
        for index in ranked(self.originals_first, self.gains[self.originals_first]):
            (repeats if self.family[index] in seen else firsts).append(index)
            seen.add(self.family[index])
        return firsts, repeats


@dataclass(frozen=True)
class Path:
    """A model's held-out loss in nats, by period: at the start, and after each step."""

    model: str
    by_period: Sequence[Floats]

    @cached_property
    def losses(self) -> list[float]:
        return [float(losses.sum()) for losses in self.by_period]

    @property
    def gains(self) -> list[float]:
        start = self.losses[0]
        return [1 - loss / start if start > 0 else 0.0 for loss in self.losses[1:]]

    @cached_property
    def helping(self) -> int:
        """The fewest steps that no greater number of them clearly beats."""
        slack = max(NOISE_NATS, _NEGLIGIBLE * (self.losses[0] - min(self.losses)))

        def is_beaten(steps: int) -> bool:
            own = self.by_period[steps]
            savings = (own - later for later in self.by_period[steps + 1 :])
            return any(s.sum() > max(slack, 2 * standard_error(s, own)) for s in savings)

        return next(steps for steps in range(len(self.losses)) if not is_beaten(steps))


@dataclass(frozen=True)
class Choice:
    features: Sequence[int]
    scores: Sequence[float]
    score_name: str
    path: Path
    rows: int
    subsets: int | None = None
    warnings: Sequence[str] = ()


def ranked(features: Sequence[int], scores: Floats) -> list[int]:
    """Sort best first. Scores that are equal but for rounding go to the earlier feature."""
    return [features[at] for at in np.argsort(-steadied(scores), kind="stable")]


def shuffled(sample: Sample, findings: Sequence[Findings], seed: int) -> Sample:
    """Put the sample in an order that depends on the seed and its rows, not on partitioning."""
    sample = replace(sample, columns=_as_if_typed(sample, findings))
    order = np.lexsort((sample.columns["priority"], content_hashes(sample)))
    return sample.take(np.random.default_rng(seed).permutation(order))


def _as_if_typed(sample: Sample, findings: Sequence[Findings]) -> dict[str, Values]:
    """Return the columns that a float64 Parquet file would give, since rows are hashed by them.

    Otherwise the folds, and so the held-out gains, would depend on the format of the log.
    """
    columns = dict(sample.columns)
    for found in findings:
        column, kind = found.feature.column, found.inferred.type
        numbers, levels = subject("numbers", found.name), subject("levels", found.name)
        if numbers not in columns:
            continue
        if column.is_float32:
            columns[numbers] = from_widened(columns[numbers])
        elif column.from_text and kind != "integer":
            columns.pop(numbers if kind == "text" else levels, None)
        elif column.from_text and not (np.abs(columns[numbers]) >= 2**53).any():
            whole = pa.array(columns[numbers], from_pandas=True).cast(pa.int64())
            columns[levels] = sampled_levels(whole)
    return columns


def _by_column(label: LabelFindings) -> dict[str, list[Findings]]:
    """Group the findings by input column, which is one feature or several dimensions."""
    by_name = {found.name: found for found in label.findings[WHOLE]}
    by_column = {}
    for feature in label.job.features:
        names = label.summaries[WHOLE].promise.get(feature.name, [feature.name])
        ordered = sorted(by_name.keys() & names, key=lambda name: (len(name), name))
        by_column[feature.name] = [by_name[name] for name in ordered]
    return by_column


def _within_groups(examples: Examples, sample: Sample) -> Examples:
    """Make the label each row's distance from its group's mean, which the scan has worked out."""
    r, h = sample.columns["r"], sample.columns["h"]
    if not (kept := np.flatnonzero(h > 0)).size:
        raise InputError("In every --group all rows have the same label, so none can be ordered.")
    y, weight = r[kept] / h[kept], (h * sample.represented())[kept]
    scale = float(np.average(y**2, weights=weight) ** 0.5) or 1.0
    own = replace(
        examples.take(kept), y=y / scale, classes=0, unit=scale, weight=weight, offset=None
    )
    return replace(own, label=y, centre=0.0).as_evidence()


def of_segment(label: LabelFindings, key: str) -> LabelFindings:
    """Return one segment's findings and sampled rows, as if they were those of a whole log."""
    assert label.sample
    rows = np.flatnonzero(label.sample.columns["segment"] == sampled_segment(key))
    scales, summaries = {WHOLE: label.scales[key]}, {WHOLE: label.summaries[key]}
    return replace(label, scales=scales, summaries=summaries, sample=label.sample.take(rows))


def trials_of(
    candidates: Candidates, examples: Examples, pool: Sequence[int], model: Model, metric: str
) -> Trials:
    features, pairs = {}, candidates.pairs
    # An integer that gains more as a category is still a number to an option that treats it so.
    numbers = model.columns.monotone | (model.columns.categories - candidates.layout.categories)
    for index in (*pool, *candidates.in_use):
        values = None
        if candidates.findings[index].kind == "number":
            values = pairs.values(index)[examples.place]
        elif index in numbers:
            values = pairs.as_number(index)[examples.place]
        features[index] = Raw.of(pairs.levels(index).codes[examples.place], values, model)
    return Trials(examples, model, metric, features, candidates.in_use)
