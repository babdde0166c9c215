"""Trains LightGBM on columns that are each binned once. Executors run this.

Binning takes LightGBM about as long as 40 trees do, and most trials share most of their columns.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from logsieve.kernels.arrays import Floats, Ints
from logsieve.models.column_options import ColumnOptions

# Gives a feature's values, and whether it is a category.
ColumnOf = Callable[[int], tuple[Any, bool]]
# The options for single columns that act when a column is binned.
_OF_BINS = ("max_bin_by_feature", "forcedbins_filename")
# With these values each split is the best of all features, whichever others are on offer.
_GREEDY = {
    "colsample_bytree": 1,
    "feature_fraction_bynode": 1,
    "extra_trees": False,
    "forcedsplits_filename": "",
}


@dataclass(frozen=True)
class Boosted:
    """A trained model, with as much of scikit-learn's interface as `Trials` needs."""

    booster: Any
    classes_: Ints | None
    # The features that shaped it. Without the others, LightGBM would grow the same trees.
    used: Sequence[int]

    def predict(self, x: Any) -> Floats:
        threads = self.booster.params.get("num_threads", 0)
        return np.asarray(self.booster.predict(x, num_threads=threads))

    def predict_proba(self, x: Any) -> Floats:
        p = self.predict(x)
        return p if p.ndim == 2 else np.column_stack([1 - p, p])


@dataclass(frozen=True)
class Boosting:
    """The training rows of one split. Columns are named by their feature's index."""

    parameters: dict[str, Any]
    options: ColumnOptions
    y: Floats
    weight: Floats | None
    # The classes that `y` numbers, or None for a continuous label.
    classes: Ints | None
    _binned: dict[int, Any] = field(default_factory=dict)

    @staticmethod
    def of(
        estimator: Any, options: ColumnOptions, y: Any, weight: Floats, has_classes: bool
    ) -> Boosting:
        """Read LightGBM's scikit-learn estimator as its own `fit` would."""
        from joblib import effective_n_jobs
        from lightgbm.sklearn import _ObjectiveFunctionWrapper
        from sklearn.utils.class_weight import compute_sample_weight

        own = {name: value for name, value in estimator.get_params().items() if value is not None}
        own.pop("importance_type")
        classes, usual = None, "regression"
        if has_classes:
            weight = weight * compute_sample_weight(own.get("class_weight"), y)
            classes, y = np.unique(y, return_inverse=True)
            usual = "binary" if len(classes) == 2 else "multiclass"
            own |= {"num_class": len(classes)} if len(classes) > 2 else {}
        own.pop("class_weight", None)
        if callable(own.setdefault("objective", usual)):
            own = (
                {"metric": "l2"} | own | {"objective": _ObjectiveFunctionWrapper(own["objective"])}
            )
        if not isinstance(own["random_state"], int | np.integer):
            own["random_state"] = int(own["random_state"].random() * 2**31)
        own["num_threads"] = effective_n_jobs(own.pop("n_jobs")) if "n_jobs" in own else 0
        return Boosting(own, options, y, None if np.allclose(weight, 1) else weight, classes)

    def _bins(self, owner: int, column: ColumnOf) -> Any:
        import lightgbm

        values, is_category = column(owner)
        for_bins = {name: own for name, own in self.parameters.items() if not callable(own)}
        with self.options.written([owner]) as own:
            return lightgbm.Dataset(
                values[:, None],
                feature_name=[f"f{owner}"],
                categorical_feature=[0] if is_category else "auto",
                params=for_bins | {name: own[name] for name in _OF_BINS if name in own},
            ).construct()

    def binned(self, owner: int, column: ColumnOf) -> Any:
        if owner not in self._binned:
            self._binned[owner] = self._bins(owner, column)
        return self._binned[owner]

    def fit(
        self,
        owners: Sequence[int],
        column: ColumnOf,
        within: Sequence[Ints] = (),
        **changes: Any,
    ) -> Boosted:
        """Train on these features.

        `within` gives the places of the rows to train on, and of those that stop the training.
        """
        import lightgbm

        # The first column takes in the others, so it is the only one that cannot be used again.
        rows = self._bins(owners[0], column)
        for owner in owners[1:]:
            rows.add_features_from(self.binned(owner, column))
        rows.set_label(self.y).set_weight(self.weight)
        rows, *watched = [rows.subset(part).construct() for part in within] or [rows]
        with self.options.written(owners) as own:
            own = {name: value for name, value in own.items() if name not in _OF_BINS}
            given = self.parameters | own | changes
            booster = lightgbm.train(
                given,
                rows,
                valid_sets=watched,
                keep_training_booster=True,  # Otherwise it is written out as text, and read again.
            )
        splits = booster.feature_importance(iteration=-1)
        is_greedy = all(given.get(name, plain) == plain for name, plain in _GREEDY.items())
        return Boosted(booster, self.classes, [*compress(owners, splits)] if is_greedy else owners)
