"""Ranks a segment's features and judges each, also against the stronger ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.verdict import Judge, remarks


@dataclass(frozen=True)
class Judged:
    found: Findings
    verdict: str
    why: str
    redundant_with: str | None
    # Of a cross.
    gain_over_parent: float | None


def ranked(findings: Sequence[Findings]) -> list[Findings]:
    """Gains are rounded, so that the order of sums cannot swap two equal features."""
    return sorted(
        findings,
        key=lambda f: (
            -round(f.gains.deciding.share, 12),
            f.table.levels < 2,
            bool(f.feature.parents),
            f.name,
        ),
    )


def shortlist(
    findings: Sequence[Findings], judges: Mapping[str, Judge], pairs: Pairs | None
) -> list[Judged]:
    """`judges` is by feature: those of a window may rest on different days."""
    by_name = {found.name: found for found in findings}
    place = {name: index for index, name in enumerate(pairs.names if pairs else [])}
    judged, standing = [], list[int]()
    for found in ranked(findings):
        parents = ranked([by_name[c.name] for c in found.feature.parents if c.name in by_name])
        judge = judges[found.name]
        parent, twin = parents[0] if parents else None, None
        verdict = judge.without_merit(found)
        if parent and not verdict:
            verdict = judge.against_parent(found, parent)
            twin = parent.name if verdict and verdict[0] == "redundant" else None
        # A cross is like its parents by design, so it neither has a twin nor is one.
        if pairs and found.name in place and not (verdict or parent):
            if match := pairs.twin(place[found.name], standing, judge.thresholds.redundant_from):
                twin = pairs.names[match[0]]
                verdict = "redundant", f"It repeats {twin} ({match[1]} = {match[2]:.2f})."
            else:
                standing.append(place[found.name])
        word, why = verdict or judge.on_merit(found, parent)
        lift = found.gains.deciding.share - parent.gains.deciding.share if parent else None
        judged.append(Judged(found, word, why + remarks(found), twin, lift))
    return judged
