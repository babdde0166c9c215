"""Decides which slices hold on all rows, and builds the tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from logsieve.jobs.diagnose import wording
from logsieve.jobs.diagnose.causes import cause_of, mix_in
from logsieve.jobs.diagnose.confirmed import Confirmed, in_slice
from logsieve.jobs.diagnose.excess import JUDGED, ROWS, W
from logsieve.jobs.diagnose.options import DiagnoseSettings
from logsieve.jobs.diagnose.sampled import Sampled
from logsieve.jobs.diagnose.search import Candidate
from logsieve.jobs.run import Run
from logsieve.jobs.tables import Rows

# In standard errors, for the rows that no slice holds.
_BAR_OF_THE_REST = 2.8
_NEARLY_ALL = 0.8


def _chosen(sample: Sampled, candidates: Sequence[Candidate], confirmed: Confirmed) -> list[int]:
    """Keep a candidate if its rows outside the earlier ones are clearly bad, not by the mix."""
    chosen: list[int] = []
    left = sample.rows_of(())
    # An input that broke everywhere hurts some slices more than others, but is one finding.
    cause, z = cause_of(sample, ()), _rest_evidence(confirmed, [])
    if cause and cause.broken >= _NEARLY_ALL and z >= _BAR_OF_THE_REST:
        return chosen
    for bit, candidate in enumerate(candidates):
        own, rows = in_slice(bit, chosen), left & sample.rows_of(candidate.slice)
        judge, sums = confirmed.judge(chosen), confirmed.sums(own)
        # The sample has shown a held slice to be worse than the rest, with any mix taken out.
        is_shown = candidate.is_held and judge.against == "reference"
        evidence = judge.excess(sums).z if is_shown else judge.evidence(sums)
        evidence = confirmed.evidence(float(evidence), own)
        if evidence >= candidate.bar and not mix_in(sample, rows, left):
            chosen, left = [*chosen, bit], left & ~rows
    return chosen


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
    in_slices = sum(
        confirmed.excess(in_slice(bit, chosen[:at]))[0] for at, bit in enumerate(chosen)
    )

    listed: list[int | None] = sorted(chosen, key=lambda bit: -_figures(confirmed, bit)["excess"])
    z = _rest_evidence(confirmed, chosen)
    mix = mix_in(sample, left, left) if z >= 2 else None
    if z >= _BAR_OF_THE_REST and not mix and confirmed.excess(rest)[0] > in_slices:
        listed.append(None)
        in_slices += confirmed.excess(rest)[0]

    markers = [part for marker in settings.missing for part in (marker, marker.partition("=")[2])]
    slices: Rows = []
    for rank, place in enumerate(listed, 1):
        conditions = () if place is None else candidates[place].slice
        sql, cause = [], cause_of(sample, conditions)
        for one, view in ((one, sample.views[one.view]) for one in conditions):
            has_nan = bool(confirmed.state.tally.noted.get(f"nan {view.column.name}"))
            sql.append(wording.condition_sql(run.log, view, one, markers, has_nan))
        row = _figures(confirmed, place) | {"rank": rank, "slice": " AND ".join(sql) or "true"}
        row |= {"cause_feature": cause and cause.feature}
        row["why"] = wording.finding(confirmed, in_slice(place), cause)
        is_defined = whole["excess"] > 0 and confirmed.against != "calibration"
        slices.append(row | {"share": row["excess"] / whole["excess"] if is_defined else None})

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


def _rest_evidence(confirmed: Confirmed, chosen: Sequence[int]) -> float:
    rest = in_slice(None, chosen)
    z = confirmed.evidence(float(confirmed.judge().excess(confirmed.sums(rest)).z), rest)
    return abs(z) if confirmed.against == "calibration" else z
