"""The selection, from top to bottom."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from logsieve.errors import InputError, listing, suggestion
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.select.candidates import Candidates, Choice
from logsieve.jobs.select.chooser import Chooser
from logsieve.jobs.select.estimators import own_estimator
from logsieve.jobs.select.methods.wrappers import checked_model
from logsieve.jobs.select.options import WRAPPERS, SelectSettings
from logsieve.jobs.select.sampled import MOST_CLASSES, examples_of, shuffled
from logsieve.jobs.select.scans import scan_candidates
from logsieve.jobs.select.tables import TABLES
from logsieve.jobs.tables import Rows
from logsieve.jobs.transform.main import with_fitted
from logsieve.options.loading import load_settings
from logsieve.state.segments import WHOLE


def select(data: Any, label: str | Sequence[str] | None = None, **options: Any) -> Result:
    """Choose the features that work best together, by one method or several, from one scan.

    `data` is as for `screen`. The options are those of `logsieve select --help`, with underscores:
    `select(df, label="click", method=["gain", "mrmr"], top=20, unit="user")`. A wrapper's `model`
    may also be a scikit-learn estimator.

    Raises `InputError` for a mistake in the input or the options.
    """
    return run_select(data, load_settings(SelectSettings, {"label": label, **options}))


def run_select(data: Any, settings: SelectSettings, launch: Launch = FROM_PYTHON) -> Result:
    if set(settings.methods) & set(WRAPPERS):
        own_estimator(settings.model)  # A misspelt model should not wait for the scan.
    run = Run("select", data, settings, TABLES, launch)
    if settings.fitted:
        run.log, leaks = with_fitted(run.log, settings.fitted)
        run.warnings += leaks
    found, in_use = scan_candidates(run, settings)
    return run.finish([_outcome(run, label, in_use, settings) for label in found])


def _outcome(
    run: Run, label: LabelFindings, in_use: list[str], settings: SelectSettings
) -> Outcome:
    assert label.sample
    with run.step("pairs"):
        label = replace(label, sample=shuffled(label.sample, settings.seed))
        screened = label.outcome(settings.for_scan(0))
        features = screened.tables["features"]
        candidates = _candidates(label, features, in_use, settings)
        if set(settings.methods) & set(WRAPPERS):
            checked_model(settings, candidates.examples)

    chooser = Chooser(candidates, settings, run.spark)
    rows: Rows = []
    warnings = list(screened.warnings)
    for method in settings.methods:
        choice = _choose(run, chooser, method)
        rows += _steps(method, choice, candidates)
        warnings += choice.warnings
    suspects = {row["feature"] for row in features if row["verdict"] == "suspect"}
    if chosen := sorted(suspects & {row["feature"] for row in rows}):
        warnings.insert(
            0,
            f"The screen suspects a leak in {listing(chosen)}. Check that each is known before "
            "the label is, or else --exclude it.",
        )
    if len(screened.target.classes) > MOST_CLASSES:
        warnings.append(
            f"Models saw the {MOST_CLASSES - 1} commonest classes, and the rest as one."
        )
    tables = {"selection": rows} | {
        name: screened.tables[name] for name in ("features", "feature_rates")
    }
    return replace(screened, tables=tables, warnings=list(dict.fromkeys(warnings)))


def _candidates(
    label: LabelFindings, features: Rows, in_use: list[str], settings: SelectSettings
) -> Candidates:
    assert label.sample
    scale, by_column = label.scales[WHOLE], _by_column(label)
    findings = [found for own in by_column.values() for found in own]
    pairs = Pairs(label.sample, findings, scale.target, settings.buckets)
    place = {name: index for index, name in enumerate(pairs.names)}
    if unknown := set(in_use) - place.keys() - by_column.keys():
        raise InputError(
            f"--in-use: {min(unknown)!r} is not among the dimensions that were measured."
            f"{suggestion(min(unknown), place)}"
        )
    used = {f.name for name in in_use for f in by_column.get(name, ())} | set(in_use)
    # A cross that adds nothing to its parent is no copy of it.
    crosses = {found.name for found in findings if found.feature.parents}
    repeats = {
        row["feature"]: row["redundant_with"]
        for row in features
        if isinstance(row["redundant_with"], str) and row["feature"] not in crosses
    }
    candidates = Candidates(
        findings,
        scale.target,
        pairs,
        examples_of(pairs, scale.target, label.job.baseline, scale.rules.held_out),
        [index for name, index in place.items() if name in used],
        repeats,
        settings.seed,
    )
    if not candidates.free:
        raise InputError("There is nothing to choose from: every feature is constant or in use.")
    return candidates


def _by_column(label: LabelFindings) -> dict[str, list[Findings]]:
    """In the order of the input's columns, each of which is one feature or several dimensions."""
    by_name = {found.name: found for found in label.findings[WHOLE]}
    by_column = {}
    for feature in label.job.features:
        names = label.summaries[WHOLE].promise.get(feature.name, [feature.name])
        ordered = sorted(by_name.keys() & names, key=lambda name: (len(name), name))
        by_column[feature.name] = [by_name[name] for name in ordered]
    return by_column


def _choose(run: Run, chooser: Chooser, method: str) -> Choice:
    with ExitStack() as step:

        def tell(doing: str) -> None:
            step.close()
            step.enter_context(run.step(method, f"Selecting by {method}{doing and ': '}{doing}"))

        tell("")
        return chooser.choose(method, tell)


def _steps(method: str, choice: Choice, candidates: Candidates) -> Rows:
    sample = candidates.pairs.sample
    shared = {
        "method": method,
        "score_name": choice.score_name,
        "gain_model": choice.path.model,
        "gain_basis": candidates.examples.basis,
        "rows": choice.rows,
        "subsets": choice.subsets,
        "basis": "sample",
        "exact": sample.is_whole and choice.rows == len(sample),
    }
    steps = zip(choice.features, choice.scores, choice.path.gains, strict=True)
    return [
        shared
        | {"step": step, "feature": candidates.pairs.names[index], "score": score, "gain": gain}
        | {"helps": step <= choice.path.helping}
        for step, (index, score, gain) in enumerate(steps, 1)
    ]
