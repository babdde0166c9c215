"""Decides which slices hold on all rows, and builds the tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from logsieve.jobs.diagnose import wording
from logsieve.jobs.diagnose.buckets import Slice
from logsieve.jobs.diagnose.causes import cause_of, is_passing_value, mix_in
from logsieve.jobs.diagnose.confirmed import Confirmed, in_slice
from logsieve.jobs.diagnose.excess import JUDGED, LEAST_ROWS, REFERENCE, ROWS, D, W
from logsieve.jobs.diagnose.options import DiagnoseSettings
from logsieve.jobs.diagnose.sampled import Sampled
from logsieve.jobs.diagnose.search import Candidate, bar_among
from logsieve.jobs.run import Run
from logsieve.jobs.tables import Rows
from logsieve.kernels.arrays import ratio

# In standard errors, for the rows that no slice holds.
_BAR_OF_THE_REST = 2.8
_NEARLY_ALL = 0.8


def _chosen(sample: Sampled, candidates: Sequence[Candidate], confirmed: Confirmed) -> list[int]:
    """Keep a candidate if its rows outside the earlier ones are clearly bad, not by the mix."""
    chosen: list[int] = []
    left = sample.rows_of(())
    # An input that broke everywhere hurts some slices more than others, but is one finding.
    if _broke_everywhere(sample, confirmed):
        return chosen
    for bit, candidate in enumerate(candidates):
        rows = left & sample.rows_of(candidate.slice)
        if _is_clear(sample, candidate, confirmed, bit, chosen) and not mix_in(sample, rows, left):
            chosen, left = [*chosen, bit], left & ~rows
    return chosen


def _broke_everywhere(sample: Sampled, confirmed: Confirmed) -> bool:
    """The fault is already beyond what periods differ by, so the loss need only have risen."""
    cause, rows = cause_of(sample, ()), in_slice(None)
    z = confirmed.z(rows) / confirmed.inflation(rows)
    return bool(cause and cause.broken >= _NEARLY_ALL and z >= _BAR_OF_THE_REST)


def _is_clear(
    sample: Sampled, candidate: Candidate, confirmed: Confirmed, bit: int, outside: Sequence[int]
) -> bool:
    own, judge = in_slice(bit, outside), confirmed.judge(outside)
    sums, inflation = confirmed.sums(own), confirmed.inflation(own)
    excess = judge.excess(sums)
    # The sample has shown a held slice to be worse than the rest, with any mix taken out.
    is_shown = candidate.is_held and judge.against == "reference"
    if (excess.z if is_shown else judge.evidence(sums)) / inflation < candidate.bar:
        return False
    is_new = judge.against == "reference" and judge.is_new(sums)
    if is_new and is_passing_value(sample, candidate.slice):
        return False
    if not (swaying := confirmed.swaying(own, in_slice(None, outside))):
        return True
    gap = excess.beyond(judge.excess(judge.whole - sums))
    value = gap.value * (np.sign(excess.value) if judge.against == "calibration" else 1)
    if is_new:
        value -= gap.size * _always_harder(sample, candidate.slice)
    # Both halves of the sample share a period's luck. As far as that goes, the slice was not tested
    # on other rows, and needs the evidence of one that was picked among all.
    of_rows, picked = gap.variance * inflation**2, bar_among(sample.views, judge)
    needed = candidate.bar**2 * of_rows + max(picked, candidate.bar) ** 2 * swaying
    return bool(value >= np.sqrt(needed))


def _always_harder(sample: Sampled, conditions: Slice) -> float:
    """Return how much harder than all of the reference a new slice's nearest kin was."""
    kin = [tuple(other for other in conditions if other != one) for one in conditions]
    sums = np.array([sample.sums_of(sample.rows_of(own))[REFERENCE] for own in [(), *kin]])
    means = ratio(sums[:, D], sums[:, W])
    return float(means[sums[:, ROWS] >= LEAST_ROWS].max(initial=means[0]) - means[0])


def diagnosis_tables(
    run: Run,
    settings: DiagnoseSettings,
    sample: Sampled,
    candidates: Sequence[Candidate],
    confirmed: Confirmed,
) -> dict[str, Rows]:
    chosen, left = _chosen(sample, candidates, confirmed), sample.rows_of(())
    for bit in chosen:
        left &= ~sample.rows_of(candidates[bit].slice)
    everything, rest = in_slice(None), in_slice(None, chosen)
    whole = _figures(confirmed, None)
    chosen.sort(key=lambda bit: -_figures(confirmed, bit)["excess"])
    added: dict[int | None, float] = {
        bit: confirmed.excess(in_slice(bit, chosen[:at]))[0] for at, bit in enumerate(chosen)
    }

    z = confirmed.evidence(rest)
    z = abs(z) if confirmed.against == "calibration" else z
    mix = mix_in(sample, left, left) if confirmed.z(rest) >= 2 else None
    is_bad = z >= _BAR_OF_THE_REST or _broke_everywhere(sample, confirmed)
    if is_bad and not mix and confirmed.excess(rest)[0] > sum(added.values()):
        added[None] = confirmed.excess(rest)[0]
    in_slices = sum(added.values())

    markers = [part for marker in settings.missing for part in (marker, marker.partition("=")[2])]
    slices: Rows = []
    for rank, place in enumerate(added, 1):
        conditions = () if place is None else candidates[place].slice
        sql, cause = [], cause_of(sample, conditions)
        for one, view in ((one, sample.views[one.view]) for one in conditions):
            has_nan = bool(confirmed.state.tally.noted.get(f"nan {view.column.name}"))
            sql.append(wording.condition_sql(run.log, view, one, markers, has_nan))
        row = _figures(confirmed, place) | {"rank": rank, "slice": " AND ".join(sql) or "true"}
        row |= {"added": added[place], "cause_feature": cause and cause.feature}
        row["why"] = wording.finding(confirmed, in_slice(place), cause, bool(sample.in_use))
        is_defined = whole["excess"] > 0 and confirmed.against != "calibration"
        slices.append(row | {"share": row["added"] / whole["excess"] if is_defined else None})

    loss, weight = confirmed.mean_loss(everything), confirmed.sums(everything)[JUDGED, W]
    whole |= {"loss": loss, "expected_loss": loss - whole["excess"] / weight}
    whole |= {"model": settings.score, "against": confirmed.against, "in_slices": in_slices}
    if confirmed.against == "reference":
        whole |= {"mix": whole["excess"] - in_slices, "mix_feature": mix and mix.feature}
    whole["why"] = wording.summary(whole, confirmed, len(slices), mix)
    return {"slices": slices, "diagnosis": [whole]}


def _figures(confirmed: Confirmed, bit: int | None) -> dict[str, Any]:
    figures = dict(
        zip(("excess", "ci_low", "ci_high"), confirmed.excess(in_slice(bit)), strict=True)
    )
    return figures | {"rows": round(confirmed.sums(in_slice(bit))[JUDGED, ROWS])}
