"""Each feature's lift, with the training spent where it can still change a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import floor, log10
from typing import Any

from logsieve.jobs.ablate.training import Trainer
from logsieve.models.intervals import Gap, Subset

# With more changes than this, hopeless trials end early.
_FEW_CHANGES = 25
# A clear verdict on this many held-out rows needs no further folds.
_ENOUGH_HELD_OUT = 100_000


@dataclass(frozen=True)
class Change:
    """A feature, or a group of them, to add to the model or to drop from it."""

    name: str
    features: Subset
    is_in_use: bool
    # Whether the screen found a clear gain in it.
    is_promising: bool
    # Whether it only tells when a row was logged. Its lift is then luck, and will not last.
    is_id_of_time: bool

    def models(self, in_use: Subset) -> tuple[Subset, Subset]:
        """Return the features of the model without it, and of the model with it."""
        return in_use - self.features, in_use | self.features


def measure_lifts(
    trainer: Trainer, changes: Sequence[Change], in_use: Subset, tolerance: float, later: int
) -> dict[Change, dict[str, Any]]:
    """Train fold after fold. Return each change's figures, as columns of `ablation`."""
    found, running, most = {}, list(changes), len(trainer.held_out)
    is_racing = len(changes) > _FEW_CHANGES
    enough = trainer.splits_for(_ENOUGH_HELD_OUT)
    # This model goes first, since it shows which features can be dropped without retraining.
    trainer.ensure([in_use], enough, "Retraining", later + len(running) * most)
    for splits in range(1 if is_racing else enough, most + 1):
        models = (model for change in running for model in change.models(in_use))
        trainer.ensure(models, splits, "Retraining", later + len(running) * (most - splits))
        for change in list(running):
            gap = trainer.gap(*change.models(in_use), splits)
            lift, reach = gap.share_of(gap.above)
            row = found[change] = _figures(lift, reach, tolerance)
            row |= {"loss_without": gap.above, "loss_with": gap.below, "folds": splits}
            is_clear = row["verdict"] != "cannot tell"
            if change.is_id_of_time:
                row["verdict"] = "cannot tell" if row["verdict"] == "helps" else row["verdict"]
            elif not is_clear and not gap.needs_periods:
                row["rows_needed"] = _rows_needed(trainer, splits, gap, tolerance)
            is_settled = is_clear and splits >= enough
            is_flat = abs(lift) <= reach / 2 or row["verdict"] == "no effect"
            if is_settled or (is_racing and is_flat and splits > change.is_promising):
                running.remove(change)
    return found


def _figures(lift: float, reach: float, tolerance: float) -> dict[str, Any]:
    verdict = "cannot tell"
    if abs(lift) + reach <= tolerance:
        verdict = "no effect"
    elif abs(lift) > reach:
        verdict = "helps" if lift > 0 else "hurts"
    return {"lift": lift, "ci_low": lift - reach, "ci_high": lift + reach, "verdict": verdict}


def _rows_needed(trainer: Trainer, splits: int, gap: Gap, tolerance: float) -> int | None:
    """Return the size of a sample on which the interval would leave 0, or fit the tolerance.

    It aims at two thirds of that width, since the lift itself is known only roughly.
    """
    lift, reach = replace(gap, least=0.0).share_of(gap.above)
    wanted = max(abs(lift), tolerance - abs(lift)) * 2 / 3
    used = sum(trainer.held_out[:splits]) / sum(trainer.held_out)
    if wanted < 1e-6 * max(reach, gap.least):
        return None
    rows = trainer.evidence.rows * max(used * (reach / wanted) ** 2, gap.least / wanted, 2)
    return int(round(rows, 1 - floor(log10(rows))))
