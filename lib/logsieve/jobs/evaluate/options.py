"""The options of `evaluate`."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from logsieve import limits
from logsieve.jobs.commands import Command
from logsieve.options.fields import Options, Text, Texts, comma_separated, option
from logsieve.options.log import LogSettings


class Models(Options):
    """models"""

    NO_SCORE: ClassVar[str] = "Name the models with --score."
    score: Texts = option(
        [], "COL", "a model's scores or predicted classes; repeat it, or give a list or a glob"
    )
    classes: Texts = option(
        [], "A,B,C", "the models' classes; for --score NAME=COL,COL,COL, in the columns' order"
    )
    trained_rate: float | None = option(
        None, "S", "correct the scores of models trained on this share of negatives", gt=0, le=1
    )

    @property
    def class_names(self) -> list[str]:
        return [name.strip() for given in self.classes for name in given.split(",")]

    def conflicts(self) -> list[str]:
        found = super().conflicts() + ([] if self.score else [self.NO_SCORE])
        if len({name.casefold() for name in self.class_names}) < len(self.class_names):
            found.append("--classes names a class twice.")
        return found


class ModelSettings(LogSettings, Models):
    """The settings of every job that reads the scores of models."""


class Judging(Options):
    """metrics and comparison"""

    threshold: Annotated[list[float], BeforeValidator(comma_separated)] = option(
        [],
        "T",
        "positive means score >= T; may be repeated (default: 0.5)",
        max_length=limits.THRESHOLDS,
    )
    buckets: int = option(10, "N", "buckets for calibration", ge=2, le=limits.BUCKETS)
    exact_auc: bool = option(
        False, None, "where AUC is not exact, sort the scores in a second scan"
    )
    baseline: Text | None = option(None, "COL", "compare every other model with this one")
    unit: Text | None = option(None, "COL", "rows that share this, such as a user, are dependent")
    seed: int = option(0, "N", "seeds how rows or units are dealt to blocks", ge=0, lt=2**63)


class Grouping(Options):
    """metrics within groups"""

    group: Text | None = option(None, "COL", "the query or user whose rows are ranked together")
    at: Annotated[
        list[Annotated[int, Field(ge=1, le=limits.LIST_DEPTH)]], BeforeValidator(comma_separated)
    ] = option([], "K", "ranking metrics at this depth; may be repeated", max_length=100)
    group_weight: Literal["rows", "equal"] = option("rows", None, "how group AUC weighs the groups")
    ap_divisor: Literal["min", "relevant", "returned"] = option(
        "min", None, "divide AP@K by min(relevant, K), by relevant, or by min(list length, K)"
    )
    ndcg_gain: Literal["exponential", "linear"] = option(
        "exponential", None, "2^grade - 1, or grade"
    )
    empty_queries: Literal["skip", "zero"] = option(
        "skip", None, "for queries with nothing relevant"
    )
    unreturned: Text | None = option(
        None, "COL", "how many of the query's relevant items have no row"
    )
    null_scores: Literal["drop", "unreturned"] = option(
        "drop", None, "drop such a row for all models, or take it as an item not returned"
    )


class Gating(Options):
    """deciding"""

    time: Text | None = option(
        None, "COL", "each row's time, or 'none' (default: the evident time); naming it adds by_day"
    )
    fail_on: Annotated[
        list[Literal["worse", "any", "overall", "segment"]], BeforeValidator(comma_separated)
    ] = option(
        [],
        "WHERE",
        "exit with 3 if a challenger is clearly worse: overall, segment, or any of these",
    )


class EvaluateSettings(Gating, ModelSettings, Judging, Grouping):
    def conflicts(self) -> list[str]:
        is_ranking = self.task == "ranking"
        rules = {
            "--fail-on needs a --baseline to compare with.": self.fail_on and not self.baseline,
            "--at and --task ranking need --group.": (self.at or is_ranking) and not self.group,
            "--unreturned needs --at.": self.unreturned and not (self.at or is_ranking),
            "--null-scores unreturned needs --task ranking.": self.null_scores == "unreturned"
            and not is_ranking,
        }
        return super().conflicts() + [message for message, broken in rules.items() if broken]


COMMANDS = [
    Command(
        "evaluate",
        EvaluateSettings,
        "judge models by their scores, and compare them with a baseline",
        "INPUT... --label COL --score COL [--score COL ...] --out OUT",
        run="logsieve.jobs.evaluate.main:run_evaluate",
    ),
]
