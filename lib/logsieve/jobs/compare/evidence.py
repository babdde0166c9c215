"""How much evidence a stored run holds, which sets the noise that `compare` allows for."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from math import inf, log, sqrt

from scipy import special

from logsieve.report.decision import Row
from logsieve.report.text import Tables, of_all_rows, run_of

# Lognormal weights with σ = 1.5 leave this share of the evidence.
_GUESSED_SHARE = 0.1
_GUESSED = (
    "A run from an earlier release does not say how uneven its weights are, so its rows count a "
    "tenth each. Run it again for a sharper comparison."
)


@dataclass(frozen=True)
class Evidence:
    # The run's row of `runs`.
    run: Row
    # How many rows of equal weight would tell as much about the features, and about the label.
    rows: float
    events: float
    # The standard error of the label's mean.
    mean_error: float
    caveat: str = ""

    @property
    def event_error(self) -> float | None:
        """For merged rows, the rate's error if every impression were a row of its own."""
        settings = json.loads(self.run["settings"])
        is_merged = settings.get("impressions") and not settings.get("weight")
        return _counted(self.run, self.run["total_weight"]).mean_error if is_merged else None


def evidence_of(*sides: Tables) -> list[Evidence]:
    """Return each run's evidence. Where a run's weights are unknown, the other's stand in."""
    runs = [run_of(side) for side in sides]
    found = [_recorded(run) or _recovered(run, side) for run, side in zip(runs, sides, strict=True)]
    known = [one for one in found if one]
    return [one or _guessed(run, known) for one, run in zip(found, runs, strict=True)]


def starting_loss(run: Row) -> float:
    """Return the loss without any feature, in nats. For numbers, half the standardised variance."""
    if run["task"] != "binary":
        return 0.5 if run["task"] == "continuous" else log(len(run["classes"])) * 0.7
    return float(special.entr(run["label_mean"]) + special.entr(1 - run["label_mean"])) or 1.0


def _recorded(run: Row) -> Evidence | None:
    if not (rows := run["effective_rows"]):
        return None
    error, spread = run["label_mean_error"], _spread(run)
    if run["task"] == "binary" and not spread:
        return _counted(run, rows)
    return Evidence(
        run, rows, spread / error**2 if spread else rows, inf if error is None else error
    )


def _recovered(run: Row, tables: Tables) -> Evidence | None:
    """Work out the evidence of a run from before `effective_rows`, if its tables allow that."""
    settings = json.loads(run["settings"])
    if not settings.get("weight"):
        return _counted(run, run["total_weight"])
    # A gain is given as a share of the loss, and also in nats on the scale of unweighted rows.
    features = of_all_rows(tables["features"]) if "features" in tables else []
    gains = [(r["gain_evidence"], r["gain_over_baseline"] or r["gain"]) for r in features]
    nats = [
        evidence / gain for evidence, gain in gains if evidence and gain and evidence / gain > 0
    ]
    return _of_events(run, min(nats) / starting_loss(run)) if nats else None


def _guessed(run: Row, known: list[Evidence]) -> Evidence:
    for other in known:
        if json.loads(other.run["settings"]).get("weight"):
            return _of_events(run, run["rows_used"] * other.events / other.run["rows_used"])
    return replace(_of_events(run, run["rows_used"] * _GUESSED_SHARE), caveat=_GUESSED)


def _counted(run: Row, weight: float) -> Evidence:
    """Return the evidence of single events, of which only sampled negatives weigh more than 1."""
    if not _spread(run):
        return _of_events(run, weight)
    kept, rate = json.loads(run["settings"]).get("negative_rate") or 1, run["label_mean"]
    return _of_events(run, weight / (1 - rate + rate / kept))


def _of_events(run: Row, events: float) -> Evidence:
    error = sqrt(_spread(run) / events) if run["task"] == "binary" else inf
    return Evidence(run, min(run["rows_used"], events), events, error)


def _spread(run: Row) -> float:
    return run["label_mean"] * (1 - run["label_mean"]) if run["task"] == "binary" else 0.0
