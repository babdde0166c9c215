"""Looks for copies of an event in a job's main scan, and scans again if they need it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from logsieve.columns.spec import Column
from logsieve.jobs.run import Run
from logsieve.jobs.screen.measures.summary import ScreenSummary, scales_of
from logsieve.jobs.screen.task import ScreenJob
from logsieve.state.copies import SAMPLED_ROWS, Identity
from logsieve.state.entries import Roles
from logsieve.state.features import Feature
from logsieve.state.segments import WHOLE

T = TypeVar("T")


def identity_of(
    run: Run, features: Sequence[Feature], context: Sequence[Column], roles: Roles
) -> Identity:
    weight = [roles.weight] if roles.weight else []
    label = [column for column in roles.columns if column not in weight]
    identity = Identity.of(features, [*context, *weight], label)
    return replace(identity, quota=run.sample_quota(SAMPLED_ROWS, len(features)))


def scan_allowing_for_copies(
    run: Run,
    job: ScreenJob,
    scan: Callable[[ScreenJob, str], list[T]],
    summary_of: Callable[[T], ScreenSummary],
) -> tuple[ScreenJob, list[T]]:
    """Call `scan(job, purpose)`, and once more if the log has copies that its folds have parted.

    Return the job as it allows for the copies, and the last scan's shards.
    """
    context, baseline = job.context, [job.baseline.column] if job.baseline else []
    identity = identity_of(run, job.features, [*context.columns, *baseline], job.labels[0][0])
    shards = scan(replace(job, identity=identity), "scan")
    summaries = [summary_of(shard) for shard in shards]
    drawn = next((summary.fingerprints for summary in summaries if summary.fingerprints), None)
    first = summaries[0].by_label[0]
    if not (drawn and (copies := run.note_copies(drawn, first.tally.rows_used))):
        return job, shards

    job = _with_rules(job, copies=copies.factor)
    if context.unit:
        are_parted = drawn.lack(context.unit, identity)
    else:
        scale = scales_of(first.tally, first.labels, first.totals, job.labels[0][1])[WHOLE]
        are_parted = "time" not in scale.rules.held_out
        if are_parted:
            job = _with_rules(job, held_out=("units",), units="events")
    if not are_parted:
        return job, shards
    job = replace(job, context=replace(context, copies=identity))
    return job, scan(job, "copies")


def _with_rules(job: ScreenJob, **changes: Any) -> ScreenJob:
    return replace(job, labels=[(roles, replace(rules, **changes)) for roles, rules in job.labels])
