"""`evaluate` from top to bottom: plan the scan, collect the metrics, and compare the models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from logsieve.errors import InputError, counted
from logsieve.jobs.evaluate.by_day import for_each_day, with_days
from logsieve.jobs.evaluate.comparing import Assessments, Dealing, comparisons
from logsieve.jobs.evaluate.exact_auc import ExactAucJob, exact_auc
from logsieve.jobs.evaluate.measures.assessment import Assessment, ClassRules
from logsieve.jobs.evaluate.measures.ranking import RankingRules, group_metrics
from logsieve.jobs.evaluate.options import EvaluateSettings
from logsieve.jobs.evaluate.score_columns import choose_scoring, named_model
from logsieve.jobs.evaluate.standings import standings
from logsieve.jobs.evaluate.stretches import Stretches
from logsieve.jobs.evaluate.tables import COMPARISONS, OF_MODELS, TABLES
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary, added_sums
from logsieve.jobs.periods import periods_of
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.tables import Rows
from logsieve.measures.copies import Copies
from logsieve.measures.jackknife import BLOCKS, Metric
from logsieve.measures.model_metrics import HEADLINES
from logsieve.measures.target import Target
from logsieve.measures.task import usable_target
from logsieve.measures.value import Undefined
from logsieve.sources.log import Log
from logsieve.sources.roles import choose_roles, key_column, quantity
from logsieve.state.segments import WHOLE, segment_name
from logsieve.state.tally import Tally

# Lists and sorted scores take several times the bytes that their columns take in a file.
_SHUFFLED_ROWS_GROWTH = 4
# A wider gap between `auc_low` and `auc_high` gets a warning.
_WIDE_BRACKET = 0.001


def run_evaluate(data: Any, settings: EvaluateSettings, launch: Launch = FROM_PYTHON) -> Result:
    run = Run("evaluate", data, settings, TABLES, launch)
    job = timeless = plan_evaluation(run.log, settings)
    if settings.baseline:
        job = job.for_intervals(Stretches.of(periods_of(run)))
    growth, days = _SHUFFLED_ROWS_GROWTH if job.group else 1, []
    # Judging each day costs as much again, so a time that is merely evident does not ask for it.
    if (time := run.log.time) and not run.log.time_why:
        by_day = with_days(job, for_each_day(timeless, time, periods_of(run)))
        both = run.scan(by_day, growth=2 * growth).results
        shards, days = [one.parts[0] for one in both], [one.parts[1] for one in both]
    else:
        shards = run.scan(job, growth=growth).results
    tally = shards[0].tally
    target = usable_target(tally, shards[0].labels, job.label)
    found = gather(job, shards)
    if settings.exact_auc:
        _make_auc_exact(run, job, shards, found, target)

    with run.step("measure", "Measuring"):
        drawn = next((shard.fingerprints for shard in shards if shard.fingerprints), None)
        copies = run.note_copies(drawn, tally.rows_used)
        dealing = Dealing.of(job, copies)
        outcome = evaluation_outcome(job, found, tally, target, settings.baseline, dealing)
        daily = _by_day(timeless, days, settings.baseline, copies) if days else []
        compared = COMPARISONS.build(outcome.tables["comparisons"], run.id, outcome.label)
        losses = {way for one in standings(compared) for way in one.losses}
        wanted = losses if {"any", "worse"} & {*settings.fail_on} else {*settings.fail_on}
        run.record["failed_on"] = sorted(losses & wanted)
    return run.finish([replace(outcome, tables={**outcome.tables, "by_day": daily})])


def evaluation_outcome(
    job: EvaluationJob,
    found: Assessments,
    tally: Tally,
    target: Target,
    baseline: str | None,
    dealing: Dealing,
) -> Outcome:
    warnings = []
    for name, segments in found.items():
        unscored = tally.noted.get(f"no_score:{name}", 0)
        segments[WHOLE].metrics.append(Metric.of("null_scores", unscored))
        warnings += [f"The model {name!r} {warning}" for warning in _warnings(segments[WHOLE])]
        if target.task == "binary":
            for assessment in segments.values():
                assessment.metrics.extend(_of_positive_class(assessment, target.classes[1]))
    if ungrouped := tally.noted.get("no_group"):
        warnings.append(f"Metrics by group leave out {counted(ungrouped, 'row')} with no group.")
    return Outcome(job.label.name, tally, target, _tables(job, found, baseline, dealing), warnings)


def plan_evaluation(log: Log, settings: EvaluateSettings) -> EvaluationJob:
    roles, label = choose_roles(log, settings)
    scoring = choose_scoring(log, settings, roles, settings.baseline)
    group = key_column(log, settings.group, "--group")
    for model in scoring.models:
        if group and (model.names_classes or len(model.columns) > 1):
            raise InputError(f"--group needs one column of numbers, which {model.name!r} is not.")
    if settings.baseline and len(scoring.models) < 2:
        raise InputError("--baseline needs a challenger. Name one with --score.")
    at = sorted(set(settings.at)) or ([10] if settings.task == "ranking" else [])
    conventions = (settings.ap_divisor, settings.ndcg_gain, settings.empty_queries)
    thresholds = sorted(set(settings.threshold)) or [0.5]
    return EvaluationJob(
        replace(scoring, keep_unscored=settings.null_scores == "unreturned"),
        replace(label, one_class_ok=True),
        ClassRules(thresholds, settings.buckets, settings.class_names, label.positive is not None),
        RankingRules(at, *conventions, settings.group_weight),
        group,
        quantity(log, settings.unreturned, "--unreturned"),
        # The rows of one group are no more independent than those of one unit.
        key_column(log, settings.unit, "--unit") or group,
        BLOCKS if settings.baseline else 1,
        settings.seed,
    )


def gather(job: EvaluationJob, shards: Sequence[EvaluationSummary]) -> Assessments:
    """Collect each model's assessments, and add the metrics by group, which span the shards."""
    found: Assessments = {model.name: {WHOLE: Assessment()} for model in job.scoring.models}
    for shard in shards:
        found.update(shard.assessments)
    for name, segments in added_sums([shard.group_sums for shard in shards]).items():
        for key, sums in segments.items():
            if sums:
                metrics = group_metrics(sums, job.ranking)
                found[name].setdefault(key, Assessment()).metrics.extend(metrics)
    return found


def _make_auc_exact(
    run: Run,
    job: EvaluationJob,
    shards: Sequence[EvaluationSummary],
    found: Assessments,
    target: Target,
) -> None:
    """Scan again for the score columns whose bins were merged, and replace their AUC in `found`."""
    cuts = {slot: cuts for shard in shards for slot, cuts in shard.range_cuts.items()}
    # Each such column's slot by model and `metrics.class`, and the class that the slot scores.
    slots, classes = {}, {}
    for model in job.scoring.models:
        if not any(column.slot in cuts for column in model.columns):
            continue
        judged = job.classes.judged_on(model, target)
        is_binary = judged.task == "binary"
        for column, index in zip(model.columns, job.classes.classes_of(model, judged), strict=True):
            if column.slot in cuts and (index == 1 if is_binary else index < len(target.classes)):
                slots[model.name, None if is_binary else target.classes[index]] = column.slot
                classes[column.slot] = index
    if not slots:
        return
    exact = ExactAucJob(job.scoring, job.label, cuts, classes)
    doing = "Scanning again, to sort the scores"
    ranges = run.scan(exact, "exact_auc", growth=_SHUFFLED_ROWS_GROWTH, doing=doing).results
    for name, segments in found.items():
        for key, assessment in segments.items():
            for at, metric in enumerate(metrics := assessment.metrics):
                slot = slots.get((name, metric.keys.get("class")))
                if isinstance(metric.value, Undefined):
                    continue
                if slot and metric.name in ("auc", "auc_low", "auc_high"):
                    metrics[at] = replace(metric, value=exact_auc(ranges, slot, key))
                elif metric.name == "auc_macro":
                    metrics[at] = replace(metric, value=fmean(assessment.values("auc")))


def _of_positive_class(assessment: Assessment, positive: str) -> list[Metric]:
    """Return the two-class metrics that a model lacks because it has a third class of its own.

    They are those of the positive class, and let it be compared with models of two classes.
    """
    joint = {m.name for m in assessment.metrics if "class" not in m.keys}
    return [
        replace(metric, keys={k: v for k, v in metric.keys.items() if k != "class"})
        for metric in assessment.metrics
        if metric.keys.get("class") == positive and metric.name not in joint
    ]


def _warnings(assessment: Assessment) -> list[str]:
    warnings = list(dict.fromkeys(assessment.warnings))
    brackets = zip(assessment.values("auc_low"), assessment.values("auc_high"), strict=True)
    if any(high - low > _WIDE_BRACKET for low, high in brackets):
        warnings.append("has scores too crowded for a close AUC. Add --exact-auc.")
    return warnings


def _tables(
    job: EvaluationJob, found: Assessments, baseline: str | None, dealing: Dealing
) -> dict[str, Rows]:
    tables: dict[str, Rows] = {table.name: [] for table in OF_MODELS}
    for name, segments in found.items():
        for key, assessment in segments.items():
            keys = {"model": name, "segment": segment_name(key)}
            for metric in assessment.metrics:
                reason = metric.value.reason if isinstance(metric.value, Undefined) else None
                row = {"metric": metric.name, "value": metric.value, "reason": reason}
                tables["metrics"].append(keys | metric.keys | row)
            for table in ("confusion", "curves", "calibration"):
                tables[table] += [keys | row for row in getattr(assessment, table)]
    if baseline and (model := named_model(job.scoring.models, baseline)):
        tables["comparisons"] = comparisons(found, model.name, dealing)
    return tables


def _by_day(
    job: EvaluationJob,
    shards: Sequence[EvaluationSummary],
    baseline: str | None,
    copies: Copies | None,
) -> Rows:
    """Return each day's headline metrics, with their comparisons where there is a baseline."""
    shards[0].tally.refuse_if_unusable()
    tables = _tables(job, gather(job, shards), baseline, Dealing.of(job, copies))
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in (*tables["metrics"], *tables["comparisons"]):
        if row["segment"] and row["metric"] in HEADLINES and not row.get("class"):
            key = tuple(row.get(name) for name in ("segment", "model", "metric", "at", "threshold"))
            rows[key] = row | {"segment": None, "day": row["segment"]}
    return sorted(rows.values(), key=lambda row: (len(row["day"]), row["day"]))
