"""`diversity` from top to bottom: count the models' votes, and measure each pair and the whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import Any

from logsieve.errors import InputError, listing
from logsieve.jobs.diversity import measures
from logsieve.jobs.diversity.blend import blend_rows
from logsieve.jobs.diversity.measures import Ballots, Blends, ballots_of
from logsieve.jobs.diversity.options import DiversitySettings
from logsieve.jobs.diversity.tables import TABLES
from logsieve.jobs.diversity.task import ENSEMBLE, EnsembleJob
from logsieve.jobs.evaluate import model_classes
from logsieve.jobs.evaluate.copies import drawn_from
from logsieve.jobs.evaluate.score_columns import choose_scoring
from logsieve.jobs.evaluate.scored_rows import Scoring
from logsieve.jobs.evaluate.stretches import Stretches
from logsieve.jobs.periods import periods_of
from logsieve.jobs.prescan import PrescanJob
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.tables import RUNS, Rows
from logsieve.measures.model_metrics import BLEND_MEASURES, SCORE_MEASURES, VOTE_MEASURES
from logsieve.measures.target import LabelRules, Target
from logsieve.measures.task import usable_target
from logsieve.measures.value import Undefined
from logsieve.models.sizing import SampleSize
from logsieve.sources.roles import choose_roles
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE, segment_name
from logsieve.state.subjects import SubjectStates
from logsieve.state.votes import Votes

_BASES = ("prediction", "correctness")
_NEARLY_CONSTANT = 0.99
_SAMPLE = SampleSize(2_000_000, 1, 200_000)


def run_diversity(data: Any, settings: DiversitySettings, launch: Launch = FROM_PYTHON) -> Result:
    run = Run("diversity", data, settings, TABLES, launch)
    roles, label = choose_roles(run.log, settings)
    label = replace(label, one_class_ok=True)
    scoring = choose_scoring(run.log, settings, roles)
    if obstacle := why_no_ensemble(scoring):
        raise InputError(obstacle)
    threshold = settings.threshold
    if threshold == "rate":
        # Votes need their threshold before the scan, so a short scan reads the label first.
        doing = "Scanning the label, for its overall rate"
        [state] = run.scan(PrescanJob(roles), "label_rate", shards=1, doing=doing).results
        target = usable_target(state.tally, state.labels, label)
        if target.task != "binary":
            raise InputError("--threshold rate needs a label with two classes.")
        threshold = target.mean

    job = plan_ensemble(run, scoring, label, threshold, settings.class_names)
    job = replace(job, stretches=Stretches.of(periods_of(run)), seeks_copies=True)
    [state] = run.scan(job, shards=1).results
    with run.step("measure", "Measuring"):
        copies = run.note_copies(drawn_from(state), state.tally.rows_used)
        sample = state.segments("sample", Sample).get(WHOLE)
        outcome = diversity_outcome(job, state, sample, copies.factor if copies else 1)
    return run.finish([outcome])


def plan_ensemble(
    run: Run, scoring: Scoring, label: LabelRules, threshold: float, classes: Sequence[str]
) -> EnsembleJob:
    models = len(scoring.models)
    rows = _SAMPLE.rows(models)
    return EnsembleJob(scoring, label, threshold, classes, rows, run.sample_quota(rows, models))


def diversity_outcome(
    job: EnsembleJob, state: SubjectStates, sample: Sample | None, copies: float = 1
) -> Outcome:
    """The sample's labels must be numbered as those of `state` are.

    `copies` is how many times the copies in the log overstate its evidence.
    """
    target = usable_target(state.tally, state.labels, job.label)
    names = [model.name for model in job.scoring.models]
    segments = state.with_whole(ENSEMBLE, Votes)
    as_classes, judged, doubts = _read_votes(job, segments[WHOLE], target)
    warnings = [f"The ensemble {doubt}" for doubt in doubts]
    tables: dict[str, Rows] = {table.name: [] for table in TABLES if table is not RUNS}
    for key, votes in segments.items():
        ballots = None if target.task == "continuous" else ballots_of(votes, judged, as_classes)
        threshold = job.threshold if ballots and not as_classes else None
        keys = {"segment": segment_name(key), "threshold": threshold}
        pairs = _pairs(votes, ballots, target, names, as_classes)
        tables["diversity_pairs"] += [keys | row for row in pairs]
        tables["diversity"] += [keys | row for row in _ensemble(ballots, pairs)]
        if ballots and key == WHOLE:
            warnings += _warn_of_constant_votes(ballots, names, threshold, target.mean)
    if sample and not as_classes:
        # A sample holds only its own share of a row's other copies.
        in_sample = 1 + (copies - 1) * min(len(sample) / state.tally.rows_used, 1)
        tables["blend"] = blend_rows(sample, names, target, in_sample)
    return Outcome(job.label.name, state.tally, target, tables, warnings)


def why_no_ensemble(scoring: Scoring) -> str | None:
    if len(scoring.models) < 2:
        return "Diversity needs two models or more. Name each with --score."
    if several := [model.name for model in scoring.models if len(model.columns) > 1]:
        return f"Diversity takes one column for each model, unlike {listing(several)}."
    named = [model.name for model in scoring.models if model.names_classes]
    if 0 < len(named) < len(scoring.models):
        return f"Text ({listing(named)}) is read as classes, and cannot mix with numbers."
    return None


def _read_votes(job: EnsembleJob, votes: Votes, target: Target) -> tuple[bool, Target, list[str]]:
    """Return whether the columns hold classes, the target with those classes, and any warning."""
    is_text, values = job.scoring.models[0].names_classes, measures.named_values(votes)
    if target.task == "continuous":
        if is_text or job.classes:
            raise InputError(
                "The scores are classes, but the label is continuous. Add --task classification."
            )
        return False, target, []
    if target.task == "multiclass" and "unnamed" in votes.sums:
        raise InputError(
            f"The label has {len(target.classes)} classes, so each --score must hold predicted "
            "classes. For scores of one class against the rest, add --positive."
        )
    if not is_text and not model_classes.are_classes(values, target, job.classes):
        return False, target, model_classes.read_as_scores(values, target)
    if job.label.positive is not None:
        return True, target, []
    judged = model_classes.with_classes(target, values)
    return True, judged, model_classes.never_in_label(judged, target)


def _pairs(
    votes: Votes, ballots: Ballots | None, target: Target, names: Sequence[str], as_classes: bool
) -> Rows:
    blends = None if as_classes else Blends.of(votes, target)
    unscored = dict.fromkeys(SCORE_MEASURES | BLEND_MEASURES, Undefined("predicted_classes"))
    unvoted = dict.fromkeys(["n11", "n10", "n01", "n00", *VOTE_MEASURES], target.not_binary)
    rows: Rows = []
    for a, b in combinations(range(len(names)), 2):
        scored = blends.measures(a, b) if blends else unscored
        for basis in _BASES if ballots else _BASES[:1]:
            voted = measures.pair_measures(ballots, basis, a, b) if ballots else unvoted
            rows.append(
                {"model_a": names[a], "model_b": names[b], "basis": basis, **scored, **voted}
            )
    return rows


def _ensemble(ballots: Ballots | None, pairs: Rows) -> Rows:
    """Return the ensemble's own measures, and each pair measure's mean where it is defined."""
    found = measures.ensemble_measures(ballots) if ballots else {}
    for basis in _BASES if ballots else _BASES[:1]:
        for name in VOTE_MEASURES | SCORE_MEASURES if basis == "prediction" else VOTE_MEASURES:
            values = [row[name] for row in pairs if row["basis"] == basis]
            defined = [value for value in values if not isinstance(value, Undefined)]
            found[name, basis] = fmean(defined) if defined else values[0]
    return [
        {"measure": name, "basis": basis, "value": value, "reason": getattr(value, "reason", None)}
        for (name, basis), value in found.items()
    ]


def _warn_of_constant_votes(
    ballots: Ballots, names: Sequence[str], threshold: float | None, rate: float
) -> list[str]:
    least = _NEARLY_CONSTANT * ballots.weight
    stuck = [
        name for n, name in enumerate(names) if max(t[n, n] for t in ballots.by_class) >= least
    ]
    way_out = "" if threshold is None else f" Try --threshold {rate:.3g}, or go by blend_gain."
    said = f"The votes of {listing(stuck)} are nearly constant, so their measures say little."
    return [said + way_out] if stuck else []
