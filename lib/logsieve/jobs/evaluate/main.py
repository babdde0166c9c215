"""The evaluation, from top to bottom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from logsieve.errors import InputError, counted
from logsieve.jobs.evaluate.exact_auc import ExactAucJob, exact_auc
from logsieve.jobs.evaluate.measures.classification import Assessment, ClassRules
from logsieve.jobs.evaluate.measures.comparison import compare
from logsieve.jobs.evaluate.measures.ranking import RankingRules, group_metrics
from logsieve.jobs.evaluate.options import EvaluateSettings
from logsieve.jobs.evaluate.score_columns import choose_scoring, named_model
from logsieve.jobs.evaluate.tables import TABLES
from logsieve.jobs.evaluate.task import EvaluationJob, EvaluationSummary, added_sums
from logsieve.jobs.result import Result
from logsieve.jobs.run import FROM_PYTHON, Launch, Outcome, Run
from logsieve.jobs.tables import RUNS, Rows
from logsieve.measures.jackknife import BLOCKS, Metric
from logsieve.measures.model_metrics import DIRECTIONS
from logsieve.measures.target import Target
from logsieve.measures.task import usable_target
from logsieve.measures.value import Undefined
from logsieve.options.loading import load_settings
from logsieve.sources.log import Log
from logsieve.sources.roles import choose_roles, key_column, quantity
from logsieve.state.segments import WHOLE, segment_name
from logsieve.state.tally import Tally

# Lists and sorted scores take several times the bytes that their columns take in a file.
_SHUFFLED_ROWS_GROWTH = 4
_WIDE_BRACKET = 0.001

# By model, and then by segment.
Assessments = dict[str, dict[str, Assessment]]


def evaluate(data: Any, label: str | None = None, **options: Any) -> Result:
    """Judge any number of models by their logged scores, in one scan.

    `data` is as for `screen`. The options are those of `logsieve evaluate --help`:
    `evaluate(df, label="click", score=["old", "new"], baseline="old", unit="user")`.
    """
    return run_evaluate(data, load_settings(EvaluateSettings, {"label": label, **options}))


def run_evaluate(data: Any, settings: EvaluateSettings, launch: Launch = FROM_PYTHON) -> Result:
    run = Run("evaluate", data, settings, TABLES, launch)
    job = plan_evaluation(run.log, settings)
    shards = run.scan(job, growth=_SHUFFLED_ROWS_GROWTH if job.group else 1).results
    tally = shards[0].tally
    target = usable_target(tally, shards[0].labels, job.label)
    found = gather(job, shards)
    if settings.exact_auc:
        _make_auc_exact(run, job, shards, found, target)

    with run.step("measure"):
        outcome = evaluation_outcome(job, found, tally, target, settings.baseline)
    return run.finish([outcome])


def evaluation_outcome(
    job: EvaluationJob, found: Assessments, tally: Tally, target: Target, baseline: str | None
) -> Outcome:
    warnings = []
    for name, segments in found.items():
        unscored = tally.noted.get(f"no_score:{name}", 0)
        segments[WHOLE].metrics.append(Metric.of("null_scores", unscored))
        warnings += [f"The model {name!r} {warning}" for warning in _warnings(segments[WHOLE])]
    if ungrouped := tally.noted.get("no_group"):
        warnings.append(f"Metrics by group leave out {counted(ungrouped, 'row')} with no group.")
    tables = _tables(found)
    if standing := baseline and named_model(job.scoring.models, baseline):
        tables["comparisons"] = _comparisons(found, standing.name, job)
    return Outcome(job.label.name, tally, target, tables, warnings)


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
    classes = [name for given in settings.classes for name in given.split(",")]
    return EvaluationJob(
        replace(scoring, keep_unscored=settings.null_scores == "unreturned"),
        replace(label, one_class_ok=True),
        ClassRules(sorted(set(settings.threshold)) or [0.5], settings.buckets, classes),
        RankingRules(at, *conventions, settings.group_weight),
        group,
        quantity(log, settings.unreturned, "--unreturned"),
        # The rows of one group are no more independent than those of one unit.
        key_column(log, settings.unit, "--unit") or group,
        BLOCKS if settings.baseline else 1,
        settings.seed,
    )


def gather(job: EvaluationJob, shards: Sequence[EvaluationSummary]) -> Assessments:
    found: Assessments = {model.name: {WHOLE: Assessment()} for model in job.scoring.models}
    for shard in shards:
        found.update(shard.assessments)
    for name, segments in added_sums([shard.group_sums for shard in shards]).items():
        for key, sums in segments.items():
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
    cuts = {slot: cuts for shard in shards for slot, cuts in shard.range_cuts.items()}
    scored = range(target.task == "binary", len(target.classes))
    columns = {
        (model.name, None if target.task == "binary" else target.classes[index]): (
            column.slot,
            index,
        )
        for model in job.scoring.models
        if any(column.slot in cuts for column in model.columns)
        for column, index in zip(model.columns, job.classes.classes_of(model, target), strict=True)
        if column.slot in cuts and index in scored
    }
    if not columns:
        return
    exact = ExactAucJob(job.scoring, job.label, cuts, dict(columns.values()))
    ranges = run.scan(exact, "exact_auc", growth=_SHUFFLED_ROWS_GROWTH).results
    for name, segments in found.items():
        for key, assessment in segments.items():
            metrics = assessment.metrics
            for at, metric in enumerate(metrics):
                column = columns.get((name, metric.keys.get("class")))
                if isinstance(metric.value, Undefined):
                    continue
                if column and metric.name in ("auc", "auc_low", "auc_high"):
                    metrics[at] = replace(metric, value=exact_auc(ranges, column[0], key))
                elif metric.name == "auc_macro":
                    each = [
                        m.value for m in metrics if m.name == "auc" and isinstance(m.value, float)
                    ]
                    metrics[at] = replace(metric, value=sum(each) / len(each))


def _warnings(assessment: Assessment) -> list[str]:
    ends = [
        [m.value for m in assessment.metrics if m.name == name and isinstance(m.value, float)]
        for name in ("auc_low", "auc_high")
    ]
    warnings = list(dict.fromkeys(assessment.warnings))
    if any(high - low > _WIDE_BRACKET for low, high in zip(*ends, strict=True)):
        warnings.append("has scores too crowded for a close AUC. Add --exact-auc.")
    return warnings


def _tables(found: Assessments) -> dict[str, Rows]:
    tables: dict[str, Rows] = {table.name: [] for table in TABLES if table is not RUNS}
    for name, segments in found.items():
        for key, assessment in segments.items():
            keys = {"model": name, "segment": segment_name(key)}
            for metric in assessment.metrics:
                reason = metric.value.reason if isinstance(metric.value, Undefined) else None
                row = {"metric": metric.name, "value": metric.value, "reason": reason}
                tables["metrics"].append(keys | metric.keys | row)
            for table in ("confusion", "curves", "calibration"):
                tables[table] += [keys | row for row in getattr(assessment, table)]
    return tables


def _comparisons(found: Assessments, baseline: str, job: EvaluationJob) -> Rows:
    rows = []
    for name, segments in found.items():
        for key, assessment in segments.items() if name != baseline else ():
            standing = {_identity(metric): metric for metric in found[baseline][key].metrics}
            keys = {"model": name, "baseline": baseline, "segment": segment_name(key)}
            keys["basis"] = "units" if job.unit else "sample"
            rows += [
                keys | metric.keys | {"metric": metric.name} | compare(metric, other)
                for metric in assessment.metrics
                if metric.name in DIRECTIONS and (other := standing.get(_identity(metric)))
            ]
    return rows


def _identity(metric: Metric) -> tuple[Any, ...]:
    return (metric.name, *sorted(metric.keys.items()))
