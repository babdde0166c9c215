"""`ablate`: draw a sample in one scan, retrain on it in Spark tasks, and write the tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logsieve.errors import InputError, listing
from logsieve.jobs.ablate.lifts import Change, measure_lifts
from logsieve.jobs.ablate.options import NO_FEATURES_IN_USE, AblateSettings
from logsieve.jobs.ablate.pruning import MOST_BATCHES, prune
from logsieve.jobs.ablate.scans import SAMPLE, Plan, draw, plan_ablation
from logsieve.jobs.ablate.tables import TABLES
from logsieve.jobs.ablate.training import Trainer, training, units_of
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.verdict import ID_OF_TIME, ids_of_time, shortlist
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.tables import Rows
from logsieve.models.column_options import Layout
from logsieve.models.estimators import checked_model, own_estimator
from logsieve.models.examples import examples_of
from logsieve.models.fitted_model import with_features_of_model
from logsieve.models.losses import Unpacked
from logsieve.models.packed import Packed
from logsieve.models.trials import Trials
from logsieve.state.features import subject
from logsieve.state.segments import WHOLE

_WITHOUT_GAIN = ("constant", "noise", "sparse")
_ROWS_FOR_ORDER = 1_000


def run_ablate(data: Any, settings: AblateSettings, launch: Launch = FROM_PYTHON) -> Result:
    own_estimator(settings.model)  # A model that cannot load should not wait for the scan.
    run = Run("ablate", data, settings, TABLES, launch)
    settings = with_features_of_model(settings, run.log)
    if not settings.in_use:
        raise InputError(NO_FEATURES_IN_USE)
    plan = plan_ablation(run, settings)
    found, packed = draw(run, plan.job, SAMPLE, settings.sample_rows)
    columns = [packed[one.name] for one in plan.job.features]
    trials = _trials(found, plan, columns, settings)
    with training(run, trials, units_of(found, trials.examples), columns) as trainer:
        outcome = _outcome(trainer, plan, found, trials, _ids_of_time(found, packed), settings)
    return run.finish([outcome])


def _trials(
    found: LabelFindings, plan: Plan, columns: Sequence[Packed], settings: AblateSettings
) -> Trials:
    assert found.sample
    examples = examples_of(found.sample, found.scales[WHOLE], None)
    names, numbers = [f.name for f in plan.job.features], [c.values is not None for c in columns]
    layout = Layout.of(names, plan.in_use, plan.named, numbers)
    model, metric = checked_model(settings, examples, layout, settings.seed)
    return Trials(examples, model, metric, Unpacked(columns, model, settings.buckets), [])


def _ids_of_time(found: LabelFindings, packed: Mapping[str, Packed]) -> set[str]:
    """Some of the sampled rows are enough to show whether a feature follows their order."""
    assert found.sample
    rows = np.arange(min(len(found.sample), _ROWS_FOR_ORDER))
    few, findings = found.sample.take(rows), found.findings[WHOLE]
    for name, column in packed.items():
        codes = column.codes.take(rows)
        few.columns[subject("levels", name)] = codes
        if column.values is not None:
            few.columns[subject("numbers", name)] = column.values.take(codes)
    pairs = Pairs(few, findings, found.scales[WHOLE].target, found.job.buckets)
    return ids_of_time(findings, pairs)


def _outcome(
    trainer: Trainer,
    plan: Plan,
    found: LabelFindings,
    trials: Trials,
    of_time: set[str],
    settings: AblateSettings,
) -> Outcome:
    screened = shortlist(found.findings[WHOLE], None, settings.for_scan([]))
    verdicts = {one.name: verdict.word for one, verdict in screened}
    gains = {one.name: one.share for one, _ in screened}
    place = {feature.name: at for at, feature in enumerate(plan.job.features)}
    in_use = frozenset(map(place.__getitem__, plan.in_use))
    changes = [
        Change(
            name,
            frozenset(map(place.__getitem__, own)),
            is_in_use=own[0] in plan.in_use,
            is_promising=any(verdicts[one] not in _WITHOUT_GAIN for one in own),
            is_id_of_time=of_time.issuperset(own),
        )
        for name, own in plan.groups.items()
    ]
    for_pruning = min(len(in_use), MOST_BATCHES) * len(trainer.held_out)
    lifts = measure_lifts(trainer, changes, in_use, settings.tolerance, for_pruning)
    folds = {change: row["folds"] for change, row in lifts.items() if change.is_in_use}
    pruning = prune(trainer, folds, in_use, settings.tolerance)

    common = {"model": trials.model.name, "metric": trials.metric, "rows": trainer.evidence.rows}
    ablation: Rows = [
        row
        | common
        | {"feature": change.name, "change": "drop" if change.is_in_use else "add"}
        | {"columns": plan.groups[change.name], "basis": trials.examples.basis}
        | {"gain": max(gains[one] for one in plan.groups[change.name])}
        for change, row in lifts.items()
    ]
    ablation.sort(key=lambda row: (row["change"], -row["lift"]))
    warnings = found.warnings + _warnings(ablation, changes, verdicts, found)
    if pruning[-1]["ci_high"] < 0 and not trials.model.suits_sample:
        warnings.insert(
            0,
            "The model does worse on held-out rows than one without any feature, so it overfits "
            "this sample. Raise --sample-rows, or leave out --model and --model-option for a "
            "model that stops early.",
        )
    scale, tables = found.scales[WHOLE], {"ablation": ablation, "pruning": pruning}
    record = {"sample_rows": trainer.evidence.rows}
    return Outcome(scale.rules.name, found.tally, scale.target, tables, warnings, record)


def _warnings(
    ablation: Rows, changes: Sequence[Change], verdicts: dict[str, str], found: LabelFindings
) -> list[str]:
    warnings = []
    if suspects := [name for name, word in verdicts.items() if word == "suspect"]:
        warnings.append(
            f"The screen suspects a leak in {listing(suspects)}. Check that each is known before "
            "the label is, or else --exclude it."
        )
    if ids := [change.name for change in changes if change.is_id_of_time]:
        warnings.append(f"No lift of {listing(ids)} counts as help: each {ID_OF_TIME}")
    unclear = (row for row in ablation if row["verdict"] == "cannot tell")
    uneven = [r["feature"] for r in unclear if "rows_needed" not in r and r["feature"] not in ids]
    if uneven:
        warnings.append(
            f"The {found.scales[WHOLE].rules.periods} are too few, or differ too much, to judge "
            f"{listing(uneven)}. A longer log would help more than a larger sample."
        )
    if needed := sorted(row["rows_needed"] for row in ablation if row.get("rows_needed")):
        is_whole = found.sample and found.sample.is_whole
        warnings.append(
            f"{ablation[0]['rows']:,} rows are too few to judge {len(needed):,} of the "
            f"{len(ablation):,} changes. About {needed[len(needed) // 2]:,} would settle "
            f"{'it' if len(needed) == 1 else 'half of those'}. "
            f"{'Give more data' if is_whole else 'Raise --sample-rows'}, or accept a larger "
            "--tolerance."
        )
    return warnings
