"""Chooses what `ablate` moves, and draws its sample in the screen's scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from logsieve import limits
from logsieve.engine.shards import shard_count
from logsieve.errors import InputError, listing
from logsieve.jobs.ablate.options import AblateSettings
from logsieve.jobs.ablate.task import DrawingJob, Drawn, Marks
from logsieve.jobs.run import Run
from logsieve.jobs.screen.copies import scan_allowing_for_copies
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.screen.scans import features_in_use, plan_screen, with_sample
from logsieve.jobs.screen.task import ScreenJob
from logsieve.models.packed import Packed
from logsieve.models.sizing import SampleSize
from logsieve.sources.features import reading_warnings
from logsieve.sources.log import Log
from logsieve.sources.roles import expand
from logsieve.state.features import subject
from logsieve.state.segments import WHOLE

SAMPLE = SampleSize(10_000_000, 20_000, 200_000, limits.TRAINING_VALUES, narrowest=20)
_VALUES_IN_A_PART = 8_000_000


@dataclass(frozen=True)
class Plan:
    job: ScreenJob
    in_use: list[str]
    # The columns that --features names, in its order.
    named: list[str]
    # The features that move as one, by the name of their group or of the single feature.
    groups: dict[str, list[str]]


def plan_ablation(run: Run, settings: AblateSettings) -> Plan:
    log, groups = run.log, dict[str, list[str]]()
    in_use = expand(log, settings.in_use, "--in-use")
    for name, _, columns in (given.partition("=") for given in settings.together):
        own = groups.setdefault(name.strip(), [])
        own += expand(log, [columns], "--together")
    grouped = [name for own in groups.values() for name in own]
    screen = settings.for_scan([*(settings.features or ["*"]), *in_use, *grouped])
    job = plan_screen(run, screen)
    run.warnings += reading_warnings(log, screen)
    job = for_a_model(run, job, settings.in_use, grouped)
    names = [feature.name for feature in job.features]
    in_use = features_in_use(run, job, settings.in_use, grouped)
    _check_groups(groups, in_use, [name for name in names if name not in grouped])
    groups |= {name: [name] for name in names if name not in grouped}
    return Plan(job, in_use, expand(log, settings.features, "--features"), groups)


def for_a_model(
    run: Run, job: ScreenJob, in_use: Sequence[str], required: Sequence[str] = ()
) -> ScreenJob:
    """Leave out lists, vectors and maps, or refuse one that is in use or required."""
    if len(job.labels) > 1:
        raise InputError(f"`{run.command}` takes one label. Run once for each.")
    used = expand(run.log, in_use, "--in-use")
    nested = [one.name for one in job.features if one.column.shape != "single"]
    why = "many values in a row, which the model cannot take. Make columns with --derive."
    if named := [name for name in nested if name in (*used, *required)]:
        raise InputError(f"{listing(named)} holds {why}")
    run.warnings += [f"Skipped {listing(nested)}: each holds {why}"] if nested else []
    return replace(job, features=[one for one in job.features if one.name not in nested])


def _check_groups(groups: dict[str, list[str]], in_use: list[str], single: list[str]) -> None:
    seen: set[str] = set()
    for name, own in groups.items():
        if twice := seen.intersection(own):
            raise InputError(f"--together: {min(twice)!r} is in two groups.")
        if name in single:
            raise InputError(f"--together: {name!r} names a feature. Give the group a new name.")
        if 0 < len(set(own) & set(in_use)) < len(set(own)):
            raise InputError(f"--together: {name!r} mixes candidates with features in use.")
        seen.update(own)


def draw(
    run: Run,
    job: ScreenJob,
    size: SampleSize,
    asked: int | None,
    marks: Marks | None = None,
    log: Log | None = None,
) -> tuple[LabelFindings, dict[str, Packed]]:
    """Return the findings, whose sample has no features, and those by name."""
    count = len(job.features)
    job = with_sample(run, job, size, asked, count)
    parts = min(-(-job.sample_rows * count // _VALUES_IN_A_PART), count)
    shards = max(shard_count(run.spark, run.input_bytes), parts) if parts > 2 else None

    def scan(job: ScreenJob, purpose: str) -> list[Drawn]:
        return run.scan(DrawingJob(job, parts, marks), purpose, log=log, shards=shards).results

    job, drawn = scan_allowing_for_copies(run, job, scan, lambda shard: shard.screen)
    with run.step("measure", "Measuring"):
        [found] = LabelFindings.of(job, [shard.screen for shard in drawn])
    packed = {name: column for shard in drawn for name, column in shard.columns.items()}
    sample = next(shard.rows for shard in drawn if shard.rows)
    return replace(found, sample=sample), _by_feature(found.findings[WHOLE], packed)


def _by_feature(findings: Sequence[Findings], packed: dict[str, Packed]) -> dict[str, Packed]:
    """An integer is a number unless --categorical names it, as it is to the user's own model."""
    return {f.name: packed[subject("numbers" if f.number else "levels", f.name)] for f in findings}
