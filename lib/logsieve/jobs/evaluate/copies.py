"""Looks for copies of an event by its scores alone, so that no other column need be read."""

from __future__ import annotations

from logsieve.jobs.evaluate.scored_rows import Scoring
from logsieve.state.contract import Statistic
from logsieve.state.copies import Fingerprinter, Fingerprints, Identity
from logsieve.state.features import Feature
from logsieve.state.segments import WHOLE
from logsieve.state.sieve import Sieve
from logsieve.state.subjects import SubjectStates

_SUBJECT = "fingerprints"


def fingerprints(sieve: Sieve, scoring: Scoring) -> dict[str, dict[str, Statistic]]:
    """Return a subject to add to a chunk's states."""
    features = [
        Feature(column, as_number=not model.names_classes, as_category=model.names_classes)
        for model in scoring.models
        for column in model.columns
    ]
    identity = Identity.of(features, scoring.segment, scoring.roles.columns)
    return {_SUBJECT: {WHOLE: Fingerprinter(sieve.chunk, identity, sieve.usable).state()}}


def drawn_from(state: SubjectStates) -> Fingerprints | None:
    return state.segments(_SUBJECT, Fingerprints).get(WHOLE)
