"""Fits a pipeline: one scan for the steps on the log's columns, and one per link of a chain."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve.columns.spec import Column
from logsieve.errors import INPUT_CHANGED, InputError, listing
from logsieve.features.steps.pipeline import (
    EMBEDDINGS,
    SUPERVISED,
    Params,
    Pipeline,
    Transform,
)
from logsieve.jobs.run import Run
from logsieve.jobs.transform import vocabularies
from logsieve.jobs.transform.columns import FittedPipeline, Steps
from logsieve.jobs.transform.emitted import Checkpoint, ToCheckpoint, packs_in
from logsieve.jobs.transform.fit import parameters
from logsieve.jobs.transform.fit.binding import Label
from logsieve.jobs.transform.fit.statistics import Request, Statistics
from logsieve.jobs.transform.fit.task import FitJob
from logsieve.jobs.transform.held_out.dealing import Dealt, deal
from logsieve.jobs.transform.held_out.rows import FOLD
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.steps import MOST_NEW_COLUMNS, MOST_ONE_HOT, claim_names
from logsieve.measures.inferred_type import check_words
from logsieve.redaction import redacted
from logsieve.sources.log import Log

_SCANS = {
    "scan": "Scanning",
    "chain": "Scanning again, for steps that use fitted columns",
    "refine": "Scanning again, for columns with crowded values",
}


class Fitter:
    """Replaces each of a pipeline's transforms with its fitted form, scan by scan."""

    def __init__(
        self,
        run: Run,
        pipeline: Pipeline,
        label: Label | None,
        settings: FitSettings,
        checkpoint: Checkpoint,
    ) -> None:
        self._run, self._label, self._settings, self._seed = run, label, settings, settings.seed
        self._pipeline = replace(pipeline, transforms=list(pipeline.transforms))
        self._tables: dict[int, DataFrame] = {}
        self._taken = {name.casefold() for name in (*run.log.names, *pipeline.outputs)}
        self._rows: int | None = None
        self._sink = ToCheckpoint(checkpoint)
        self._packs: DataFrame | None = None
        self._dealt: Dealt | None = None

    def fit(self) -> FittedPipeline:
        run, pipeline = self._run, self._pipeline
        if pipeline.held_out:
            self._dealt = deal(run, pipeline.held_out, self._settings, self._sink)
            self._packs = self._dealt.packs
        for scan in range(1, max((one.scan for one in pipeline.transforms), default=0) + 1):
            self._fit_scan(scan)
        if len(pipeline.outputs) > MOST_NEW_COLUMNS:
            raise InputError(
                f"The steps make {len(pipeline.outputs):,} new columns; the limit is "
                f"{MOST_NEW_COLUMNS:,}. Give one_hot a lower `top`."
            )
        source, warnings = run.log.description, list(dict.fromkeys(run.warnings))
        record = {"input": source, "rows": self._rows, "warnings": warnings, "scans": run.scans}
        record["time_why"] = run.log.time_why
        held = self._dealt.held if self._dealt else None
        pipeline = replace(pipeline, record=redacted(record), held_out=held)
        return FittedPipeline(pipeline, self._tables, self._packs)

    def _fit_scan(self, scan: int) -> None:
        log, transforms, dealt = self._run.log, self._pipeline.transforms, self._dealt
        # A later step sees woe and target as a model would in training: held out.
        so_far = FittedPipeline(self._pipeline, self._tables, self._packs)
        steps = Steps(dealt.log if dealt else log, so_far, FOLD if dealt else None, is_fitting=True)
        due = [at for at, one in enumerate(transforms) if one.scan == scan]
        steps.add([name for at in due for name in transforms[at].columns])
        job = FitJob([self._request(steps, at) for at in due], seed=self._seed)
        if any(request.is_supervised for request in job.requests) and dealt:
            fold = Column("fold", FOLD, "integer")
            job = replace(job, label=self._label, fold=fold, sources=dealt.sources)
        log = steps.log

        found, levels = self._scan(log, job, "scan" if scan == 1 else "chain")
        if job.label and self._packs is not None:
            self._packs = self._packs.union(packs_in(levels))
        cuts = {r.subject: cut for r in job.requests if (cut := found[r.key][0].get("cuts"))}
        if cuts:
            crowded = [request for request in job.requests if request.subject in cuts]
            found |= self._scan(log, replace(job, requests=crowded, cuts=cuts), "refine")[0]
        for at in due:
            as_numbers = self._holds_numbers(transforms[at].columns[0], steps)
            transforms[at] = one = self._fitted(at, found[str(at)], as_numbers, levels)
            for doubt in _doubts(one, found[str(at)], self._rows or 0, bool(log.periods)):
                self._run.warnings.append(f"{one.op} of {listing(one.columns, 3)}: {doubt}.")

    def _holds_numbers(self, name: str, steps: Steps) -> bool:
        own = self._pipeline.inputs.get(name)
        return own.kind == "number" if own else steps.column(name).type != "text"

    def _request(self, steps: Steps, at: int) -> Request:
        one = self._pipeline.transforms[at]
        specs = [steps.column(name) for name in one.columns]
        request = Request(str(at), one.op, "numbers", specs, one.params, (), one.op in SUPERVISED)
        if one.op in EMBEDDINGS:
            return replace(request, state="sample")
        if one.reads == "number":
            return replace(request, shares=parameters.wanted_shares(one))
        [spec] = specs
        # The scan's own keys are the levels already, if they are integers.
        if spec.type != "integer" or spec.from_text or spec.name not in self._pipeline.inputs:
            spec = Column(
                spec.name,
                steps.level(spec.name),
                "text",
                decoded=spec.decoded and not spec.verified,
            )
        most = one.params.get("top") or MOST_ONE_HOT
        return replace(request, state="levels", columns=[spec], params={"most": most, **one.params})

    def _scan(
        self, log: Log, job: FitJob, purpose: str
    ) -> tuple[dict[str, list[Statistics]], DataFrame]:
        """Return each request's statistics from every shard, and the rows of the vocabularies."""
        run = self._run
        # Level counts grow with the log. Histograms do not.
        growth = 1 if any(request.state == "levels" for request in job.requests) else 0.1
        scanned = run.scan(job, purpose, self._sink, log=log, growth=growth, doing=_SCANS[purpose])
        shards = scanned.results
        if mistakes := [shard.mistake for shard in shards if shard.mistake]:
            raise InputError(min(mistakes))
        if self._rows not in (None, shards[0].tally.rows_read):
            raise InputError(INPUT_CHANGED)
        self._rows = shards[0].tally.rows_read
        if (labelled := shards[0].labelled) and labelled.excluded:
            run.warnings.append(f"woe and target left out {labelled.exclusions()}.")
        run.warnings += check_words({k: v for shard in shards for k, v in shard.spellings.items()})
        keys = [request.key for request in job.requests]
        found = {key: [s.statistics[key] for s in shards if key in s.statistics] for key in keys}
        return found, scanned.emitted

    def _fitted(
        self, at: int, shards: Sequence[Statistics], as_numbers: bool, levels: DataFrame
    ) -> Transform:
        one = self._pipeline.transforms[at]
        # The suffixes of the new columns, for the ops whose columns depend on the data.
        parts: list[object] = []
        if one.op in EMBEDDINGS:
            fitted, warnings = parameters.of_embedding(one, shards[0]["rows"], self._seed)
            self._run.warnings += warnings
        elif one.op == "one_hot":
            fitted = parameters.of_one_hot(one, shards, as_numbers)
            parts = fitted["levels"] if one.params["top"] is None else [*fitted["levels"], "other"]
        elif one.op == "hierarchical":
            fitted = parameters.of_paths(one, shards)
            parts = list(range(1, fitted["depth"] + 1))
        elif one.reads == "level":
            fitted = parameters.of_levels(one, shards, as_numbers)
            if one.op in SUPERVISED:
                fitted["held_table"] = at
            if "levels" not in fitted:
                table = levels.where(F.col("vocabulary") == at).select("level", "value")
                if one.op == "ordinal":
                    checkpoint = self._sink.checkpoint
                    table = vocabularies.numbered(table, fitted["size"], as_numbers, checkpoint)
                elif one.op == "count_rank":
                    table = vocabularies.ranked(table, *parameters.count_ranks(shards))
                self._tables[at], fitted["table"] = table, at
        elif one.op in SUPERVISED:
            fitted = parameters.of_buckets(shards[0])
        else:
            fitted = parameters.of_numbers(one, shards[0])
            _refuse_overflow(one, fitted)
        names = claim_names((f"{one.params['name']}_{part}" for part in parts), self._taken)
        return replace(one, outputs=one.outputs or names, params=one.params | fitted)


def _doubts(
    one: Transform, shards: Sequence[Statistics], rows: int, is_in_time: bool
) -> Iterator[str]:
    """Yield the reasons why a fitted transform may not do what the user meant."""
    found, params = shards[0], one.params
    if not found or ("size" in found and not any(shard["size"] for shard in shards)):
        yield "it has no value to learn from"
    if found.get("cuts"):
        yield "its values are crowded even after a second scan, so its quantiles are rough"
    if found and one.op == "bin" and not params["edges"]:
        yield "nearly all its values are equal, so there is one bin. Give edges, or use binarize"
    if found and params.get("outliers") is not None and "fences" not in params:
        yield "its middle half is one value, so no outlier is replaced"
    if sum(shard.get("rows_in_one_fold", 0) for shard in shards) > rows / 2:
        yield (
            "most of its levels occur in one period each, so earlier rows say nothing about them"
            if is_in_time
            else "most of its levels lie in one fold each, so out of fold they are unseen. Deal "
            "the rows by a finer --unit"
        )


def _refuse_overflow(transform: Transform, fitted: Params) -> None:
    try:
        json.dumps(fitted, allow_nan=False)
    except ValueError:
        raise InputError(
            f"{transform.op}: the values of {transform.columns[0]!r} are too large to sum. Clip "
            "them first, or name the marker among them with --missing."
        ) from None
