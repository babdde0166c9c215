"""Fits a plan: one scan for all steps that read the log, and one more for each link of a chain."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.engine.scan import Scanned
from logsieve.errors import INPUT_CHANGED, InputError, listing
from logsieve.jobs.transform import naming, vocabularies
from logsieve.jobs.transform.fit import parameters
from logsieve.jobs.transform.fit.answers import Answer, Ask
from logsieve.jobs.transform.fit.embeddings import fit_embedding
from logsieve.jobs.transform.fit.planning import Plan
from logsieve.jobs.transform.fit.task import FitJob, FitSummary
from logsieve.jobs.transform.recipe import EMBEDDINGS, SUPERVISED, Recipe, Transform
from logsieve.jobs.transform.sql.sheet import Sheet
from logsieve.jobs.transform.steps import MOST_ONE_HOT
from logsieve.jobs.transform.text_checks import stray_words
from logsieve.sources.log import Log

# Runs a job over a log, and is told why.
Scan = Callable[[Log, FitJob, str], Scanned[FitSummary]]


@dataclass(frozen=True)
class Learnt:
    recipe: Recipe
    # The vocabularies that are too large for the recipe, by the number that it gives them.
    tables: dict[int, DataFrame]


class Fit:
    def __init__(
        self, log: Log, plan: Plan, scan: Scan, keep: vocabularies.Keep, seed: int
    ) -> None:
        self._log, self._plan, self._scan, self._keep, self._seed = log, plan, scan, keep, seed
        self._transforms = list(plan.recipe.transforms)
        self._tables: dict[int, DataFrame] = {}
        self._taken = {name.casefold() for name in (*log.names, *plan.recipe.outputs)}
        self._warnings: list[str] = []
        self._record: dict[str, Any] = {"rows": None}

    def run(self) -> Learnt:
        for scan in range(1, max(one.scan for one in self._transforms) + 1):
            self._fit([at for at, one in enumerate(self._transforms) if one.scan == scan], scan)
        recipe = self._recipe()
        if len(recipe.outputs) > limits.FEATURES:
            raise InputError(
                f"The steps make {len(recipe.outputs):,} new columns; the limit is "
                f"{limits.FEATURES:,}. Give one_hot a lower `top`."
            )
        record = self._record | {"warnings": list(dict.fromkeys(self._warnings))}
        return Learnt(replace(recipe, record=record), self._tables)

    def _recipe(self) -> Recipe:
        return replace(self._plan.recipe, transforms=self._transforms)

    def _fit(self, places: Sequence[int], scan: int) -> None:
        # A later step learns from woe and target as a model would: out of fold, if there are folds.
        sheet = Sheet(self._log, self._recipe(), self._tables, out_of_fold=True)
        asks = [self._ask(sheet, at) for at in places]
        job = FitJob(asks, seed=self._seed)
        if any(ask.is_supervised for ask in asks):
            job = replace(job, label=self._plan.label)
            if (fold := sheet.fold()) and (folds := self._plan.recipe.folds):
                job = replace(job, fold=Column("fold", fold, "integer"), folds=folds.count)
        log = self._log
        if {column.slot for column in job.columns} - {column.slot for column in log.columns}:
            why = "Spark computes folds, levels or a chain's columns"
            log = replace(log, frame=sheet.query.frame(), parquet_files=[], why_not_files=why)

        scanned = self._scan(log, job, "scan" if scan == 1 else "chain")
        summaries, rows = scanned.results, scanned.emitted
        self._note(job, summaries)
        answers = _by_key(asks, summaries)
        cuts = {ask.subject: c for ask in asks if (c := answers[ask.key][0].get("cuts"))}
        if cuts:
            finer = replace(job, asks=[ask for ask in asks if ask.subject in cuts], cuts=cuts)
            summaries = self._scan(log, finer, "refine").results
            self._note(finer, summaries)
            answers |= _by_key(finer.asks, summaries)
        for at, ask in zip(places, asks, strict=True):
            self._learn(at, ask, answers[ask.key], sheet, rows)

    def _ask(self, sheet: Sheet, at: int) -> Ask:
        one, key = self._transforms[at], str(at)
        sources = [sheet.source(name) for name in one.columns]
        if one.reads == "level":
            [source] = sources
            column = source.column
            if not source.is_own_level or column.name not in self._plan.recipe.inputs:
                column = Column(column.name, source.level(), "text", decoded=column.decoded)
            most = {"most": one.params.get("top") or MOST_ONE_HOT}
            return Ask(key, one.op, "levels", [column], one.params | most)
        columns = [source.column for source in sources]
        if one.op in EMBEDDINGS:
            return Ask(key, one.op, "sample", columns, one.params)
        return Ask(key, one.op, "numbers", columns, one.params, parameters.wanted_shares(one))

    def _note(self, job: FitJob, summaries: Sequence[FitSummary]) -> None:
        tally, labelled = summaries[0].tally, summaries[0].labelled
        if self._record["rows"] not in (None, tally.rows_read):
            raise InputError(INPUT_CHANGED)
        self._record["rows"] = tally.rows_read
        if labelled and labelled.excluded:
            self._warnings.append(f"woe and target left out {labelled.exclusions()}.")
        spellings = {name: one for summary in summaries for name, one in summary.spellings.items()}
        self._warnings += stray_words(spellings)

    def _learn(
        self, at: int, ask: Ask, shards: Sequence[Answer], sheet: Sheet, rows: DataFrame
    ) -> None:
        one = self._transforms[at]
        as_numbers, parts = sheet.source(one.columns[0]).kind == "number", list[Any]()
        if one.op in EMBEDDINGS:
            learnt, notes = fit_embedding(one, shards[0]["rows"], self._seed)
            self._warnings += notes
        elif one.op == "one_hot":
            learnt = parameters.of_one_hot(one, shards, as_numbers)
            parts = learnt["levels"] + ["other"] * (one.params["top"] is not None)
        elif one.op == "hierarchical":
            learnt = parameters.of_paths(one, shards)
            parts = list(range(1, learnt["depth"] + 1))
        elif ask.state == "levels":
            learnt = parameters.of_levels(one, shards, as_numbers)
            if "levels" not in learnt:
                table = rows.where(F.col("vocabulary") == at).select("level", "value", "folds")
                if one.op == "ordinal":
                    table = vocabularies.numbered(table, learnt["size"], as_numbers, self._keep)
                elif one.op == "count_rank":
                    counts, ranks = parameters.count_ranks(shards)
                    table = vocabularies.ranked(table, counts.tolist(), ranks.tolist())
                self._tables[at], learnt["table"] = table, at
        elif one.op in SUPERVISED:
            learnt = parameters.of_buckets(shards[0])
        else:
            learnt = parameters.of_numbers(one, shards[0])
            _refuse_overflow(one, learnt)
        late = naming.unused((f"{one.params['name']}_{part}" for part in parts), self._taken)
        self._transforms[at] = replace(one, outputs=one.outputs or late, params=one.params | learnt)
        self._warnings += self._doubts(self._transforms[at], shards)

    def _doubts(self, one: Transform, shards: Sequence[Answer]) -> list[str]:
        found, params = shards[0], one.params
        is_empty = not found or ("size" in found and not any(s["size"] for s in shards))
        together = sum(shard.get("rows_in_one_fold", 0) for shard in shards)
        doubts = {
            "it has no value to learn from": is_empty,
            "its values are crowded even after a second scan, so its quantiles are rough": bool(
                found.get("cuts")
            ),
            "nearly all its values are equal, so there is one bin. Give edges, or use binarize": (
                one.op == "bin" and not is_empty and not params["edges"]
            ),
            "its middle half is one value, so no outlier is replaced": not is_empty
            and params.get("outliers") is not None
            and "fences" not in params,
            "most of its levels lie in one fold each, so out of fold they are unseen. Deal the "
            "rows by a finer --unit": together > self._record["rows"] / 2,
        }
        subject = f"{one.op} of {listing(one.columns, 3)}"
        return [f"{subject}: {doubt}." for doubt, holds in doubts.items() if holds]


def _by_key(asks: Sequence[Ask], summaries: Sequence[FitSummary]) -> dict[str, list[Answer]]:
    return {a.key: [s.answers[a.key] for s in summaries if a.key in s.answers] for a in asks}


def _refuse_overflow(transform: Transform, learnt: dict[str, Any]) -> None:
    try:
        json.dumps(learnt, allow_nan=False)
    except ValueError:
        raise InputError(
            f"{transform.op}: the values of {transform.columns[0]!r} are too large to sum. Clip "
            "them first, or name the marker among them with --missing."
        ) from None
