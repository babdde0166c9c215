"""`select`: scan the log once, run each method on the sample, and write the tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from logsieve.errors import InputError, listing
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.screen.measures.verdict import ID_OF_TIME
from logsieve.jobs.screen.outcome import LabelFindings, screen_outcome
from logsieve.jobs.screen.suggested_transforms import Suggestions
from logsieve.jobs.select.candidates import (
    Candidates,
    Choice,
    of_segment,
    shuffled,
)
from logsieve.jobs.select.methods.additive import Additive
from logsieve.jobs.select.methods.embedded import by_model
from logsieve.jobs.select.methods.filters import Association, cfs, mrmr
from logsieve.jobs.select.methods.greedy import by_gain
from logsieve.jobs.select.methods.wrappers import by_wrapper
from logsieve.jobs.select.options import (
    DEFAULT_TOP,
    FILTERS,
    MOST_CHOSEN,
    WRAPPERS,
    SelectSettings,
)
from logsieve.jobs.select.scans import scan_candidates
from logsieve.jobs.select.tables import TABLES
from logsieve.jobs.tables import Rows
from logsieve.jobs.transform.main import fitted_columns_step, with_fitted
from logsieve.models.estimators import checked_model, own_estimator
from logsieve.models.examples import MOST_CLASSES
from logsieve.models.options import LEAST_SAMPLE_ROWS
from logsieve.sources.roles import expand
from logsieve.state.segments import WHOLE, segment_name


def run_select(data: Any, settings: SelectSettings, launch: Launch = FROM_PYTHON) -> Result:
    if settings.wrappers:
        own_estimator(settings.model)  # A misspelt model should not wait for the scan.
    run = Run("select", data, settings, TABLES, launch, fitted_columns_step(settings.fitted))
    suggestions = Suggestions(run.log, settings.for_scan()) if settings.write_transforms else None
    if settings.fitted:
        run.log, leaks = with_fitted(run.log, settings.fitted)
        run.warnings += leaks
    found, in_use = scan_candidates(run, settings)
    run.record["in_use"] = in_use
    outcomes = [_outcome(run, label, in_use, settings) for label in found]
    result = run.finish(outcomes)
    if suggestions:
        tables, first = outcomes[0].tables, (settings.methods[0], None, True)
        chosen = [
            r for r in tables["selection"] if (r["method"], r["segment"], r["helps"]) == first
        ]
        kept = list(dict.fromkeys([*in_use, *(row["feature"] for row in chosen)]))
        suggestions.write(tables["features"], found[0].job.features, outcomes[0].target.task, kept)
    return result


def _outcome(
    run: Run, label: LabelFindings, in_use: list[str], settings: SelectSettings
) -> Outcome:
    assert label.sample
    with run.step("pairs", "Comparing pairs"):
        label = replace(label, sample=shuffled(label.sample, label.findings[WHOLE], settings.seed))
        screened = screen_outcome([label], settings.for_scan())
        features = screened.tables["features"]

    rows: Rows = []
    named = expand(run.log, settings.features, "--features")
    warnings, skipped = list(screened.warnings), []
    for key in label.scales:
        own = [row for row in features if row["segment"] == segment_name(key)]
        part = label if key == WHOLE else of_segment(label, key)
        if key != WHOLE and len(part.sample or ()) < LEAST_SAMPLE_ROWS:
            skipped.append(segment_name(key))
            continue
        try:
            candidates = Candidates.of(part, own, in_use, named, settings)
            steps, doubts = _choices(run, candidates, settings)
        except InputError as mistake:
            if key == WHOLE:
                raise
            warnings.append(f"Nothing was chosen for {listing([segment_name(key)])}. {mistake}")
            continue
        rows += [row | {"segment": segment_name(key)} for row in steps]
        warnings += doubts
    if skipped:
        warnings.append(
            f"Nothing was chosen for the segments {listing(skipped)}, which have under "
            f"{LEAST_SAMPLE_ROWS} sampled rows. Raise --sample-rows, or use --where."
        )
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
    rates = screened.tables["feature_rates"]
    tables = {"selection": rows, "features": features, "feature_rates": rates}
    return replace(screened, tables=tables, warnings=list(dict.fromkeys(warnings)))


def _choices(run: Run, candidates: Candidates, settings: SelectSettings) -> tuple[Rows, list[str]]:
    """Return the steps of every method, and their warnings."""
    if settings.wrappers:
        checked_model(settings, candidates.examples, candidates.layout, settings.seed)
    chooser = _Chooser(run, candidates, settings)
    choices = {method: chooser.choose(method) for method in settings.methods}
    rows = [row for method, one in choices.items() for row in _steps(method, one, candidates)]
    warnings = [warning for choice in choices.values() for warning in choice.warnings]
    if ids := [candidates.pairs.names[index] for index in candidates.ids_of_time]:
        warnings.append(f"Left out {listing(ids)}: each {ID_OF_TIME}")
    if outcomes := [candidates.pairs.names[index] for index in candidates.outcomes]:
        warnings.append(
            f"Left out {listing(outcomes)}: each is missing only where the label is, as an outcome "
            "would be. To choose among them too, leave those rows out with --where."
        )
    return rows, warnings


@dataclass(frozen=True)
class _Chooser:
    """Runs the methods on the same candidates, and shares the starting models between them."""

    run: Run
    candidates: Candidates
    settings: SelectSettings

    def choose(self, method: str) -> Choice:
        with ExitStack() as step:

            def tell(doing: str) -> None:
                step.close()
                title = f"Selecting by {method}: {doing}" if doing else f"Selecting by {method}"
                step.enter_context(self.run.step(method, title))

            tell("")
            return self._by(method, tell)

    def _by(self, method: str, tell: Callable[[str], None]) -> Choice:
        candidates, settings = self.candidates, self.settings
        top = settings.top or (MOST_CHOSEN if method == "cfs" else DEFAULT_TOP)
        if method == "gain":
            return by_gain(candidates, self._empty, self._start, top, tell)
        if method in FILTERS:
            return self._by_filter(method, top)
        if method in WRAPPERS:
            return by_wrapper(method, candidates, top, settings, self.run.spark, tell)
        all_rows = settings.sample_rows is not None
        return by_model(method, candidates, top, all_rows, lambda: self._start, tell)

    @cached_property
    def _empty(self) -> Additive:
        return Additive.of_nothing(self.candidates)

    @cached_property
    def _start(self) -> Additive:
        """The model of the features in use, added by gain so that their given order is ignored."""
        in_use = sorted(self.candidates.in_use, key=lambda index: -self.candidates.gains[index])
        return self._empty.extended(in_use)

    def _by_filter(self, method: str, top: int) -> Choice:
        candidates, measure = self.candidates, self.settings.relevance
        association = Association(candidates, measure, scaled=method == "cfs")
        if method == "cfs":
            family = candidates.family.tolist() if measure == "mi_adjusted" else None
            name, (chosen, scores) = "merit", cfs(association, top, family)
        else:
            name, (chosen, scores) = "mrmr", mrmr(association, top, method == "mrmr-quotient")
        warnings = []
        if association.undefined:
            warnings.append(
                f"{listing(association.undefined)} have no Pearson r, so were left out."
            )
        if self.settings.baseline:
            warnings.append(
                f"{method} does not choose by --baseline, though its gain is measured over it."
            )
        if self.settings.group:
            warnings.append(f"{method} chooses across groups, though its gain is measured within.")
        path = self._start.path(chosen)
        return Choice(chosen, scores, name, path, len(candidates.examples), warnings=warnings)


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
