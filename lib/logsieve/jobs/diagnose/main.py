"""`diagnose`: scan each feature, search the sample for slices, and confirm them on all rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.errors import INPUT_CHANGED, InputError, counted, listing
from logsieve.jobs.diagnose.buckets import sums_of
from logsieve.jobs.diagnose.confirmed import Confirmed
from logsieve.jobs.diagnose.excess import LEAST_ROWS, ROWS, Judge
from logsieve.jobs.diagnose.options import DiagnoseSettings
from logsieve.jobs.diagnose.outcome import diagnosis_tables
from logsieve.jobs.diagnose.sampled import Sampled
from logsieve.jobs.diagnose.search import MOST_SLICES, Candidate, Search, exact_candidates
from logsieve.jobs.diagnose.tables import TABLES
from logsieve.jobs.diagnose.task import (
    NOT_A_CHANCE,
    ConfirmJob,
    Errors,
    Surveyed,
    SurveyJob,
    reading_of,
)
from logsieve.jobs.periods import periods_of
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.screen.copies import identity_of
from logsieve.measures.target import Target
from logsieve.measures.task import usable_target
from logsieve.models.sizing import SampleSize
from logsieve.sources.features import choose_features, reading_warnings
from logsieve.sources.lineage import made_from, trace
from logsieve.sources.roles import choose_roles, expand, key_column, quantity
from logsieve.sources.sql.derive import with_condition
from logsieve.state.copies import Fingerprints
from logsieve.state.labels import Totals
from logsieve.state.segments import WHOLE

_SAMPLE = SampleSize(3_000_000, 20_000, 100_000)
# A continuous label's own bins are of no use here, and would only multiply the cells.
_LABEL_BINS = 4


def run_diagnose(data: Any, settings: DiagnoseSettings, launch: Launch = FROM_PYTHON) -> Result:
    run = Run("diagnose", data, settings, TABLES, launch)
    job, in_use = _plan(run, settings)
    job, shards, target = _survey(run, job)
    errors, tally = job.errors, shards[0].kept.tally
    totals = shards[0].kept.segments("totals", Totals)[WHOLE]
    judge = Judge(errors.against, sums_of(totals.cells, 1)[0])
    _refuse_lopsided(judge)
    [drawn] = (
        one for s in shards for one in s.kept.segments("fingerprints", Fingerprints).values()
    )
    if copies := run.note_copies(drawn, tally.rows_used):
        errors = replace(errors, copies=job.identity)
    with run.step("search", "Searching the sample for slices"):
        named = {name for given in settings.features for name in (given, *given.split(","))}
        sample = Sampled.of(shards, job.features, judge, target, bool(copies), named, in_use)
        candidates = _candidates(sample, judge)

    views = {one.view: sample.views[one.view] for found in candidates for one in found.slice}
    confirming = ConfirmJob(errors, views, [found.slice for found in candidates])
    doing = "Scanning again, to confirm the slices"
    [state] = run.scan(confirming, "confirm", shards=1, doing=doing).results
    if state.tally.rows_used != tally.rows_used:
        raise InputError(INPUT_CHANGED)
    with run.step("measure", "Measuring"):
        factor = copies.factor if copies else 1.0
        confirmed = Confirmed(errors.against, target.task == "binary", state, factor, sample.sway)
        tables = diagnosis_tables(run, settings, sample, candidates, confirmed)
    record = {"sample_rows": len(sample.side)}
    return run.finish([Outcome(errors.rules.name, tally, target, tables, record=record)])


def _plan(run: Run, settings: DiagnoseSettings) -> tuple[SurveyJob, frozenset[str]]:
    """Return the first scan's job, and the model's inputs if --in-use names them."""
    log = run.log
    roles, rules = choose_roles(log, settings)
    score, baseline = (quantity(log, getattr(settings, n), f"--{n}") for n in ("score", "baseline"))
    assert score
    if score in roles.columns or baseline in (*roles.columns, score):
        raise InputError("--score and --baseline must be other columns than the label and weight.")
    reference: Column | None = None
    if settings.reference:
        run.log, reference = with_condition(log, settings.reference, "--reference")
    if roles.label_bins != limits.CLASSES:
        roles = replace(roles, label_bins=_LABEL_BINS)
    unit, rules = key_column(log, settings.unit, "--unit"), replace(rules, one_class_ok=True)
    errors = Errors(roles, rules, score, baseline, reference, unit, settings.seed)

    # A slice by the label, or by what sets the reference apart, would say nothing.
    barred = made_from(rules.name, log.derived)
    in_use = expand(log, settings.in_use, "--in-use")
    if in_use and settings.features:
        settings = settings.model_copy(update={"features": [*settings.features, *in_use]})
    chosen = choose_features(log, settings, errors.columns, [])
    features = [
        feature
        for feature in chosen
        if feature.column.shape == "single"
        and feature.column.type != "time"
        and feature.name not in barred
        and not _is_named_in(settings.reference or "", feature.name)
    ]
    if not features:
        raise InputError(f"No column is left to slice by. The input has {listing(log.names)}.")
    run.warnings += reading_warnings(log, settings)
    count = len(features)
    rows = _SAMPLE.rows(count, settings.sample_rows)
    rows //= 2 if reference else 1
    # One side may lie in a few of the tasks.
    quota = min(rows, run.sample_quota(rows, count) * (30 if reference else 1))
    errors = replace(errors, periods=periods_of(run))
    identity = identity_of(run, chosen, errors.context, roles)
    return SurveyJob(errors, features, rows, quota, identity), frozenset(in_use)


def _is_named_in(sql: str, name: str) -> bool:
    return trace(sql, [name], {}).reach(name) is not None


def _survey(run: Run, job: SurveyJob) -> tuple[SurveyJob, list[Surveyed], Target]:
    """Scan the log. If some chunk misread the label, as one of a single class may, scan again."""
    shards, rules = run.scan(job, growth=2).results, job.errors.rules
    tally, labels = shards[0].kept.tally, shards[0].kept.labels
    target = usable_target(tally, labels, replace(rules, one_class_ok=False))
    if target.task == "multiclass":
        raise InputError(
            f"The label {rules.name!r} has {len(target.classes)} classes. Name the one whose "
            "probability --score gives with --positive."
        )
    if target.task == "binary" and (wrong := tally.noted.get(NOT_A_CHANCE)):
        raise InputError(
            f"With two classes a score must be a probability, and in {counted(wrong, 'row')} it "
            "lies outside [0, 1]. Convert a logit with --derive 'p=1 / (1 + exp(-score))'."
        )
    if tally.noted.get(reading_of(target)) != tally.rows_used:
        rules = replace(rules, task="regression")
        if target.task == "binary":
            rules = replace(rules, task=None, positive=target.classes[1])
        job = replace(job, errors=replace(job.errors, rules=rules))
        shards = run.scan(job, growth=2).results
    return job, shards, target


def _refuse_lopsided(judge: Judge) -> None:
    before, after = judge.whole[:, ROWS]
    if judge.against == "reference" and min(before, after) < LEAST_ROWS:
        matched = "no row" if not before else "all rows" if not after else counted(before, "row")
        raise InputError(
            f"--reference matches {matched} of {before + after:,.0f}. It must leave at least "
            f"{LEAST_ROWS} on each side: those on which the model was well, and those to judge."
        )


def _candidates(sample: Sampled, judge: Judge) -> list[Candidate]:
    """The exact single conditions find what is too faint for the sample of a large log."""
    if not sample.views:
        return []
    found = {one.slice: one for one in Search.of(sample).candidates()}
    for one in exact_candidates(sample.views, judge):
        if one.slice not in found or one.bar < found[one.slice].bar:
            found[one.slice] = one
    return list(found.values())[:MOST_SLICES]
