"""`discover`: screen the log, search a sample for features, and test them on other rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from logsieve.columns.spec import Column, slot_at
from logsieve.engine.job import Shard
from logsieve.errors import InputError
from logsieve.jobs.ablate.training import training, units_of
from logsieve.jobs.discover.candidates import Candidate
from logsieve.jobs.discover.config import Recipe
from logsieve.jobs.discover.funnel import Funnel
from logsieve.jobs.discover.ingredients import survey
from logsieve.jobs.discover.options import DiscoverSettings
from logsieve.jobs.discover.promise import drift, interval
from logsieve.jobs.discover.sampling import Sampled
from logsieve.jobs.discover.search import Search
from logsieve.jobs.discover.tables import TABLES
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.screen.rates_table import rate_rows
from logsieve.jobs.screen.task import ScreenJob
from logsieve.jobs.tables import Rows
from logsieve.measures.target import LabelRules
from logsieve.models.column_options import Layout
from logsieve.models.estimators import checked_model, own_estimator
from logsieve.models.examples import sampled_weights
from logsieve.models.fitted_model import with_features_of_model
from logsieve.models.losses import Unpacked
from logsieve.models.packed import Packed
from logsieve.models.trials import Trials
from logsieve.options.enriching import A_DATAFRAME
from logsieve.sources.log import Log
from logsieve.state.entries import Roles
from logsieve.state.features import Feature
from logsieve.state.segments import WHOLE

_RATE_BUCKETS = 10
_OWN_ROUNDS = 2


def run_discover(data: Any, settings: DiscoverSettings, launch: Launch = FROM_PYTHON) -> Result:
    for model in ("lightgbm", settings.model):
        own_estimator(model)  # A model that cannot load should not wait for the scan.
    unfiltered = []

    def before_where(log: Log) -> Log:
        _refuse_unknown_delay(log, settings)
        unfiltered.append(log)
        return log

    run = Run("discover", data, settings, TABLES, launch, before_where)
    settings = with_features_of_model(settings, run.log)
    recipe = Recipe(settings, unfiltered[0])
    screened, columns = survey(run, settings)
    sampled = Sampled.drawn(run, recipe, screened, columns, settings.sample_rows)
    trials, _ = _trials(sampled, columns.in_use, [], settings)  # It checks the model's options.
    with run.step("search", "Training the current model"):
        search = Search(sampled, columns.in_use, settings.top, settings.seed)
    features = Funnel(sampled, columns, search).run()
    rows = _tested(sampled, columns.in_use, features, settings, search) if features else []
    features = features if rows else []
    record = {
        "candidates": len(search.tried),
        "in_use": [one.name for one in columns.in_use],
        "model": trials.model.name,
        "metric": trials.metric,
        "basis": sampled.examples.basis,
        "sample_rows": len(sampled.examples),
        "test_rows": len(sampled.examples.splits[0].test),
        "transforms": recipe.document(features) if features else None,
    }
    tables = {"discovered": rows, "feature_rates": _rates(sampled, features)}
    warnings = screened.warnings + _warnings(sampled, rows, settings)
    scale = screened.scales[WHOLE]
    outcome = Outcome(scale.rules.name, screened.tally, scale.target, tables, warnings, record)
    return run.finish([outcome])


def _refuse_unknown_delay(log: Log, settings: DiscoverSettings) -> None:
    if log.time_names and settings.label_delay is None and not settings.label_time:
        raise InputError(
            f"The rows have a time, {log.time_names[0]!r}, so `discover` tries histories of "
            "earlier labels. It must know when a label arrives: give --label-delay 30m (0s if "
            "there is no delay) or --label-time COL. To try no histories, give --time none."
        )
    timed = settings.label_delay or settings.label_time or settings.history_refresh
    if timed and not log.time_names:
        raise InputError("Histories need each row's time. Name its column with --time.")


def _trials(
    sampled: Sampled,
    in_use: Sequence[Candidate],
    features: Sequence[Candidate],
    settings: DiscoverSettings,
) -> tuple[Trials, list[Packed]]:
    """Return the trials of the user's model. The features' indexes follow those in use."""
    raw = [sampled[one] for one in (*in_use, *features)]
    columns = [
        Packed.of_levels(one.codes.astype(np.int64))
        if one.values is None
        else Packed.of_numbers(one.values.astype(np.float64))
        for one in raw
    ]
    names = [one.name for one in (*in_use, *features)]
    layout = Layout.of(names, names[: len(in_use)], [], [one.values is not None for one in raw])
    model, metric = checked_model(settings, sampled.examples, layout, settings.seed)
    unpacked = Unpacked(columns, model, settings.buckets)
    return Trials(sampled.examples, model, metric, unpacked, []), columns


def _tested(
    sampled: Sampled,
    in_use: Sequence[Candidate],
    features: Sequence[Candidate],
    settings: DiscoverSettings,
    search: Search,
) -> Rows:
    """Add the features one by one, and test each model on the rows that the search never saw.

    Return no rows if all of them together do not beat the current model there.
    """
    trials, columns = _trials(sampled, in_use, features, settings)
    current, *added = (frozenset(range(len(in_use) + n)) for n in range(len(features) + 1))
    if trials.model.suits_sample:
        # The first features change the model most. For the others, choosing each model's rounds
        # would double the time, and add its own noise to each lift.
        with sampled.run.step("train", "Testing"):
            rounds = trials.rounds(sorted(added[-1]), 0)
        known = {
            frozenset(trials.owners(subset)): rounds for subset in (*added[_OWN_ROUNDS:], added[-1])
        }
        trials = replace(trials, known_rounds=known)
    unit = units_of(sampled.found, sampled.examples)
    with training(sampled.run, trials, unit, columns) as trainer:
        trainer.ensure([frozenset(), current, added[-1]], 1, "Testing", len(features))
        gaps = [trainer.gap(other, added[-1], 1) for other in (frozenset[int](), current)]
        if any(gap.above <= gap.below for gap in gaps):
            return []
        trainer.ensure(added, 1, "Testing", 0)
    rows, before, drifting = [], 0.0, 0.0
    if sampled.examples.basis == "time":
        lifts, error = search.lifts()
        if trials.metric in ("log_loss", "rmse"):  # The search measures no other.
            lifts = np.append(lifts, gaps[1].share_of(gaps[1].above)[0])
        drifting = drift(lifts, error)
    for rank, (one, subset) in enumerate(zip(features, added, strict=True), 1):
        gap = trainer.gap(current, subset, 1)
        total, reach = gap.share_of(gap.above)
        low, high = interval(total, reach, drifting)
        meaning = re.sub(r"^\(?(the|how) ", lambda start: start[0].title(), one.meaning)
        rows.append(
            {"rank": rank, "feature": one.name, "family": one.family, "meaning": f"{meaning}."}
            | {"lift": total - before, "total_lift": total}
            | {"ci_low": low, "ci_high": high}
        )
        before = total
    return rows


def _rates(sampled: Sampled, features: Sequence[Candidate]) -> Rows:
    """Screen the sampled values of the numbers among the features, for their rate charts."""
    sample, target = sampled.sample, sampled.found.scales[WHOLE].target
    if not (numbers := [one for one in features if not one.is_category]):
        return []
    y, rules = pa.array(sample.columns["y"]), LabelRules("label", "regression")
    if target.task != "continuous":
        y = pa.array(target.classes).take(target.class_of.take(sample.columns["label"]))
        positive = target.classes[1] if target.task == "binary" else None
        rules = LabelRules("label", "classification", positive)
    arrays = [y, pa.array(sampled_weights(sample, target))]
    arrays += [pa.array(np.asarray(sampled[one].values, np.float64)) for one in numbers]
    names = ["label", "weight", *(one.name for one in numbers)]
    label, weight, *columns = (Column(name, slot_at(at), "float") for at, name in enumerate(names))
    label = label if target.task == "continuous" else replace(label, type="text")
    roles = Roles(label, weight=weight, label_bins=rules.bins)
    job = ScreenJob([(roles, rules)], [Feature(c, True, False) for c in columns], _RATE_BUCKETS)
    chunk = pa.table(arrays, [slot_at(at) for at in range(len(arrays))])
    [found] = LabelFindings.of(job, [job.summarise(job.accumulate(chunk), Shard())])
    return rate_rows(found.findings)


def _warnings(sampled: Sampled, rows: Rows, settings: DiscoverSettings) -> list[str]:
    warnings = []
    if addresses := sampled.addresses:
        time = addresses.periods.column
        if sampled.examples.classes > 2:
            warnings.append(
                "A label of many classes has no past rate, so only other columns' histories were "
                "tried. To try those of one class, name it with --positive."
            )
        if time.type in ("integer", "float") and not addresses.periods.form:
            warnings.append(f"The numbers in {time.name!r} were read as seconds.")
    if rows and any(join.source == A_DATAFRAME for join in settings.join):
        warnings.append(
            "A configuration cannot hold a DataFrame. Give `transform fit` the same `join` again."
        )
    return warnings
