"""Finds the features in use that can go together, by dropping them in turn and retraining."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil

from logsieve.jobs.ablate.lifts import Change
from logsieve.jobs.ablate.training import Trainer
from logsieve.jobs.tables import Rows
from logsieve.models.intervals import ALL, CHECKING, CHOOSING, Subset

# With more features than this, one retraining serves a batch of steps.
MOST_BATCHES = 25
_ENOUGH_HELD_OUT = 100_000


def prune(trainer: Trainer, folds: dict[Change, int], in_use: Subset, tolerance: float) -> Rows:
    """Return the rows of `pruning`. `folds` says on how many each feature's own drop was tried."""
    splits, size = trainer.splits_for(_ENOUGH_HELD_OUT), ceil(len(folds) / MOST_BATCHES)

    def harm(model: Subset, batch: Sequence[Change], splits: int) -> tuple[float, bool]:
        """Return what a drop adds to a model's loss, and whether that is likely too much."""
        gap = trainer.gap(_without(model, batch), model, splits, CHOOSING)
        added, reach = gap.share_of(gap.below)
        return added, added - reach / 2 > tolerance or gap.is_open(tolerance)

    harms = {change: harm(in_use, [change], own) for change, own in folds.items()}
    order = sorted(harms, key=lambda change: harms[change][0])
    waiting = _batches([change for change in order if not harms[change][1]], size)
    model, harmless = in_use, list[Sequence[Change]]()
    while waiting:
        batch, *waiting = waiting
        models = [in_use, _without(model, batch)]
        trainer.ensure(models, splits, "Pruning", splits * len(waiting))
        if not (found := harm(model, batch, splits))[1]:
            model, harmless = models[1], [*harmless, batch]
        elif len(batch) > 1:
            waiting = _batches(batch, ceil(len(batch) / 2)) + waiting
        else:  # It stood in for a feature that has gone.
            harms[batch[0]] = found

    needed = sorted((one for one in order if one.features <= model), key=lambda one: harms[one][0])
    batches = [*harmless, *_batches(needed, size)]
    models = [in_use]
    for batch in batches:
        models.append(_without(models[-1], batch))
    trainer.ensure(models, splits, "Pruning", 0)

    rows: Rows = []
    dropped = 0
    for number, (batch, model) in enumerate(zip(batches, models[1:], strict=True)):
        gaps = [trainer.gap(model, in_use, splits, blocks) for blocks in (CHECKING, ALL)]
        (added, reach), (on_all_rows, _) = (gap.share_of(gap.below) for gap in gaps)
        figures = {"loss_added": added, "ci_low": added - reach, "ci_high": added + reach}
        rows += [{"feature": change.name, **figures} for change in batch]
        is_within = max(added, on_all_rows) <= tolerance and not gaps[1].is_open(tolerance)
        if number < len(harmless) and is_within:
            dropped = len(rows)
    return [row | {"step": step, "drop": step <= dropped} for step, row in enumerate(rows, 1)]


def _without(model: Subset, batch: Sequence[Change]) -> Subset:
    return model.difference(*(change.features for change in batch))


def _batches(changes: Sequence[Change], size: int) -> list[Sequence[Change]]:
    return [changes[start : start + size] for start in range(0, len(changes), size)]
