"""Plans a day's one scan, and describes the day from what the shards report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from logsieve.errors import InputError
from logsieve.jobs.diversity.main import why_no_ensemble
from logsieve.jobs.diversity.task import EnsembleJob
from logsieve.jobs.evaluate.main import plan_evaluation
from logsieve.jobs.evaluate.task import added_sums
from logsieve.jobs.nightly.day_task import DayJob, DaySummary
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.run import Run
from logsieve.jobs.screen.scans import plan_screen
from logsieve.measures.inferred_type import read_as
from logsieve.measures.jackknife import BLOCKS
from logsieve.measures.target import Target
from logsieve.measures.task import usable_target
from logsieve.sources.features import reading_warnings
from logsieve.sources.roles import choose_roles, expand
from logsieve.state.day import Day, DayColumn
from logsieve.state.features import Feature, subject
from logsieve.state.subjects import SubjectStates

# The settings that change what a day's states mean.
_OF_ROWS = "label positive task weight impressions clicks negative_rate segment_by unit seed"
_OF_READING = "date_column where not_missing baseline"
_OF_MODELS = "threshold classes trained_rate group at group_weight ap_divisor ndcg_gain"
_OF_LISTS = "empty_queries unreturned null_scores"


def plan_day(run: Run, settings: NightlySettings, date: str, known: Sequence[str]) -> DayJob:
    """`known` are the names that earlier days had. The options may go on naming those."""
    log, of_models = run.log, settings.of_models
    choose_roles(log, settings)
    evaluation = ensemble = None
    if of_models:
        evaluation = replace(plan_evaluation(log, of_models), blocks=BLOCKS)
        if settings.task != "ranking" and not why_no_ensemble(evaluation.scoring):
            threshold = (settings.threshold or [0.5])[0]
            ensemble = EnsembleJob(evaluation.scoring, evaluation.label, threshold)

    date_column = settings.date_column or ""
    absent = [name for name in (date_column, *known) if not log.matching(name)]
    run.log = log = replace(
        log, unusable=log.unusable | dict.fromkeys(absent, "is not in this day")
    )
    taken = [c for model in evaluation.scoring.models for c in model.columns] if evaluation else []
    taken += filter(None, [evaluation.unreturned, evaluation.group] if evaluation else [])
    features = [name for name in expand(log, settings.features, "--features") if name not in absent]
    if settings.features and not features:
        raise InputError("--features names only columns that this day lacks.")
    narrowed = settings.model_copy(
        update={
            "group": None,
            "features": features,
            "exclude": [*settings.exclude, date_column, *absent, *(c.name for c in taken)],
            "cross": [
                c for c in settings.cross if not set(expand(log, c, "--cross")) & set(absent)
            ],
        }
    )
    run.warnings += reading_warnings(log, narrowed)
    return DayJob(date, plan_screen(run, narrowed), evaluation, ensemble, settings.kept_levels)


def shaping_settings(run: Run, settings: NightlySettings, job: DayJob) -> dict[str, Any]:
    """Days merge if they agree on the keys that both have, so a column or a model may be added."""
    names = f"{_OF_ROWS} {_OF_READING}" + f" {_OF_MODELS} {_OF_LISTS}" * bool(job.evaluation)
    shaping = {name: getattr(settings, name) for name in names.split()}
    shaping["label"] = job.screen.labels[0][1].name
    for given in settings.derive:
        name, _, sql = given.partition("=")
        shaping[f"derive {name.strip()}"] = sql.strip()
    markers = [marker.partition("=") for marker in settings.missing]
    shaping["missing"] = sorted("".join(m) for m in markers if not (m[0] and m[1]))
    categorical = expand(run.log, settings.categorical, "--categorical")
    for name in {column.name for column in job.columns}:
        own = [
            value for of, equals, value in markers if equals and of.casefold() == name.casefold()
        ]
        shaping[f"missing {name}"] = sorted(own)
    for feature in job.screen.features:
        shaping[f"categorical {feature.name}"] = feature.name in categorical
        shaping[f"cap {feature.name}"] = feature.cap
        shaping[f"lists {feature.name}"] = feature.column.separator
    return shaping


def described(job: DayJob, shards: Sequence[DaySummary], **fields: Any) -> tuple[Day, Target]:
    """Also return the day's own label, which may have lost a class. Refuses rows that are wrong."""
    head, scored = shards[0].head, shards[0].evaluation
    target = usable_target(
        head.tally, head.labels, replace(job.screen.labels[0][1], one_class_ok=True)
    )
    if scored and scored.tally.wrong:
        scored.tally.refuse_if_unusable()
    sizes: dict[str, int] = {}
    for name, size in (item for shard in shards for item in shard.sizes.items()):
        sizes[name] = sizes.get(name, 0) + size
    models = job.evaluation.scoring.models if job.evaluation else ()
    day = Day(
        **fields,
        sizes=sizes,
        columns={f.name: _column(f, shards, target) for f in job.screen.features},
        head=head,
        models={model.name: [column.name for column in model.columns] for model in models},
        scored=SubjectStates(scored.tally, scored.labels, {}) if scored else None,
        group_sums=added_sums([s.evaluation.group_sums for s in shards if s.evaluation]),
    )
    return day, target


def _column(feature: Feature, shards: Sequence[DaySummary], target: Target) -> DayColumn:
    column = feature.column
    numbers, spellings_key, levels = (
        subject(k, feature.name) for k in ("numbers", "spellings", "levels")
    )
    held: str = "text" if column.from_text else column.type
    for spellings in (
        shard.spellings[spellings_key] for shard in shards if spellings_key in shard.spellings
    ):
        bins = sum(shard.bins.get(numbers, 0) for shard in shards)
        held = read_as(column, spellings, bins, feature.as_category).type
        # In a text file, one fraction more or less does not change what a column is.
        held = "number" if held in ("integer", "float") else held
    counted = numbers if feature.as_number and held != "text" else levels
    coverage = None
    if missing := [shard.missing[counted] for shard in shards if counted in shard.missing]:
        absent = sum(float(target.by_class(cells)["weight"].sum()) for cells in missing)
        coverage = max(round(1 - absent / target.weight, 12), 0.0)
    # Typed columns key their levels otherwise than text does.
    held += " in a text file" * (column.from_text and held != "text")
    return DayColumn(
        column.type,
        column.from_text,
        column.shape,
        feature.as_number,
        feature.as_category,
        feature.cap,
        [parent.name for parent in feature.parents],
        held if column.shape == "single" else f"a {column.shape} of {held}",
        coverage,
        any(levels in shard.cut for shard in shards),
    )
