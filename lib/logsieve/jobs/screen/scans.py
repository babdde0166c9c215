"""Plans and runs the scans that measure features, for every job that needs them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from logsieve import limits
from logsieve.engine.sinks import ToDriver
from logsieve.errors import INPUT_CHANGED, InputError
from logsieve.jobs.periods import periods_of
from logsieve.jobs.prescan import PrescanJob
from logsieve.jobs.run import Run
from logsieve.jobs.screen.copies import scan_allowing_for_copies
from logsieve.jobs.screen.measures.summary import ScreenSummary
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.screen.task import Context, ScreenJob
from logsieve.jobs.screen.typed_text import string_columns
from logsieve.measures.recalibration import recalibrated
from logsieve.measures.task import usable_target
from logsieve.models.sizing import SampleSize
from logsieve.sources.features import choose_features, reading_warnings
from logsieve.sources.lineage import inherited, made_from
from logsieve.sources.roles import (
    choose_labels,
    expand,
    key_column,
    quantity,
    segment_columns,
)

_SAMPLE = SampleSize(500_000, 5_000, 50_000)
# With more features than this, full histograms can outweigh a short log up to six times.
_MANY_FEATURES, _HISTOGRAM_BYTES = 1_000, 200_000


def scan_features(
    run: Run, job: ScreenJob, settings: ScreenSettings, purpose: str = "scan"
) -> list[LabelFindings]:
    """Return each label's findings. A baseline, or a crowded histogram bin, costs a scan more."""
    if settings.baseline and not job.baseline:
        job = with_baseline(run, job, settings.baseline)
    if job.context.group:
        run.log = replace(run.log, together=job.context.group.slot)

    def scan(job: ScreenJob, purpose: str) -> list[ScreenSummary]:
        return run.scan(job, purpose, ToDriver(job.join_shards), growth=_growth(run, job)).results

    if purpose == "scan":
        job, shards = scan_allowing_for_copies(run, job, scan, lambda shard: shard)
    else:
        shards = scan(job, purpose)
    with run.step("measure", "Measuring"):
        found = LabelFindings.of(job, shards)
    if any(label.coarse for label in found):
        found = _refine(run, job, found)
    if purpose == "scan":
        run.warnings += reading_warnings(run.log, settings)
    return found


def plan_screen(run: Run, settings: ScreenSettings) -> ScreenJob:
    log = run.log
    context = Context(
        segment_columns(log, settings.segment_by),
        key_column(log, settings.unit, "--unit"),
        group=key_column(log, settings.group, "--group"),
    )
    labels = choose_labels(log, settings)
    taken = [column for roles, _ in labels for column in roles.columns]
    if baseline := quantity(log, settings.baseline, "--baseline"):
        if len(labels) > 1 or baseline.slot in {column.slot for column in taken}:
            raise InputError("--baseline must be a model's score for the run's one label.")
        taken.append(baseline)
    features = choose_features(log, settings, taken, context.columns)
    context = replace(context, periods=periods_of(run))
    bases = {"units": context.unit, "time": context.periods}
    held_out = tuple(basis for basis, folds in bases.items() if folds)
    later = context.periods.noun if context.periods else "days"
    labels = [
        (roles, replace(rules, held_out=held_out, periods=later, has_groups=bool(context.group)))
        for roles, rules in labels
    ]
    job = ScreenJob(
        labels,
        features,
        settings.buckets,
        settings.top_dimensions,
        context,
        seed=settings.seed,
        leaks={rules.name: made_from(rules.name, log.derived) for _, rules in labels},
        strings=string_columns(log, expand(log, settings.categorical, "--categorical")),
        caveats=log.caveats | inherited(log.caveats, log.derived),
    )
    columns = len(features) * len(labels)
    if settings.search_crosses and columns > limits.PAIRED_FEATURES:
        raise InputError(
            f"--search-crosses takes up to {limits.PAIRED_FEATURES:,} features, and there are "
            f"{columns:,}. Narrow them with --features."
        )
    size = replace(_SAMPLE, least=_SAMPLE.most) if settings.search_crosses else _SAMPLE
    return with_sample(run, job, size, settings.sample_rows, columns)


def features_in_use(
    run: Run, job: ScreenJob, in_use: Sequence[str], required: Sequence[str] = ()
) -> list[str]:
    """Return the job's features that --in-use names. Refuse a name that is no feature."""
    used, names = expand(run.log, in_use, "--in-use"), {one.name for one in job.features}
    # A glob may take in the label, or what --exclude names. A plain name may not.
    spelled = {name.strip() for given in in_use for name in (given, *given.split(","))}
    absent = {*required, *spelled.intersection(used)} - names
    if absent or (used and names.isdisjoint(used)):
        raise InputError(
            f"{min(absent or used)!r} is not a feature. It is the label, a weight or the baseline, "
            "or --exclude leaves it out."
        )
    return [name for name in used if name in names]


def with_sample(
    run: Run, job: ScreenJob, size: SampleSize, asked: int | None, columns: int
) -> ScreenJob:
    """Give the job a row sample of so many columns. `asked` is --sample-rows."""
    rows = size.rows(columns, asked)
    return replace(job, sample_rows=rows, sample_quota=run.sample_quota(rows, columns))


def _growth(run: Run, job: ScreenJob) -> float:
    """Estimate the states' size over the input's. Histograms grow only with segments or folds."""
    growing = sum(feature.as_category for feature in job.features) / len(job.features)
    growth = 1 if job.context.columns else min(growing + 0.1, 1)
    if len(job.features) > _MANY_FEATURES and run.input_bytes:
        growth = max(growth, min(len(job.features) * _HISTOGRAM_BYTES / run.input_bytes, 6))
    return len(job.labels) * growth


def with_baseline(run: Run, job: ScreenJob, name: str) -> ScreenJob:
    """Fit the baseline's recalibration, in a scan of it and the label alone."""
    [(roles, rules)], column = job.labels, run.log.find(name, "--baseline")
    doing = "Scanning the baseline, to recalibrate it"
    [state] = run.scan(PrescanJob(roles, column), "recalibrate", shards=1, doing=doing).results
    target = usable_target(state.tally, state.labels, rules)
    baseline, mean = recalibrated(column, state, target)
    # A chunk that holds only one class needs this to tell whether that class is the positive one.
    positive = target.classes[1] if target.task == "binary" else None
    rules = replace(rules, has_baseline=True, positive=positive)
    run.record["baseline_calibration"] = mean / target.mean if target.mean else None
    run.record["baseline_slope"] = baseline.slope
    return replace(job, labels=[(roles, rules)], baseline=baseline)


def _refine(run: Run, job: ScreenJob, found: list[LabelFindings]) -> list[LabelFindings]:
    """Count the columns with a crowded bin again, all in one scan, with finer bins just there."""
    coarse = {}
    for one in (one for label in found for one in label.coarse):
        assert one.number
        cuts = tuple(sorted({*one.feature.cuts, *one.number.finer_cuts}))
        coarse[one.name] = replace(one.feature, as_category=False, cuts=cuts)
    finer_job = replace(job, features=list(coarse.values()), sample_rows=0)
    doing = "Scanning again, for columns with crowded values"
    shards = run.scan(finer_job, "refine", ToDriver(finer_job.join_shards), doing=doing).results
    finer = LabelFindings.of(finer_job, shards)
    for label, again in zip(found, finer, strict=True):
        if (
            again.tally.rows_used != label.tally.rows_used
            or again.summaries.keys() != label.summaries.keys()
        ):
            raise InputError(INPUT_CHANGED)
        for key, summary in label.summaries.items():
            summary.numbers.update(again.summaries[key].numbers)
    return [replace(label) for label in found]  # A copy has not cached the coarse findings.
