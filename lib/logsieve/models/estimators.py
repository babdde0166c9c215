"""The scikit-learn models of wrappers and embedded methods. scikit-learn is imported lazily."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from pkgutil import resolve_name
from typing import Any

import numpy as np
import yaml

from logsieve.errors import InputError, listing, suggestion
from logsieve.models import column_options
from logsieve.models.column_options import ColumnOptions, Layout
from logsieve.models.examples import Examples
from logsieve.models.fitted_model import OF_CLASSES, fitted_model, lightgbm_package
from logsieve.models.options import Training
from logsieve.models.trials import Model

NAMES = ("linear", "tree", "forest", "gbdt", "lightgbm")
_OF_NUMBERS = ("rmse", "mae")
_OF_FILES = {
    "label_column": "Name the label with --label.",
    "weight_column": "Name the weight with --weight.",
    "group_column": "Leave it out.",
    "ignore_column": "Leave columns out with --exclude.",
}
_FEW_ROWS = 400
_FOREST_ROWS = 10_000
# The single tree prunes a split that removes less of the training loss than this.
_SPLIT_NATS = 6.0


def named_model(name: str, examples: Examples, seed: int, as_logged: bool = False) -> Model:
    """Return a built-in model, set up to be quick and not to overfit a sample.

    With `as_logged`, it is the user's: it trains on the log's own label and weights, so the
    penalties here are converted to those units.
    """
    from sklearn import ensemble, linear_model, tree

    kind, rows = "Classifier" if examples.classes else "Regressor", len(examples)
    label_unit, weight_unit = (examples.unit, examples.weight_unit) if as_logged else (1.0, 1.0)
    made, common = partial(Model, name, as_logged=as_logged), {"random_state": seed % 2**32}
    leaf = int(np.clip(rows**0.5 / 2, 2, 200) / max(examples.classes - 1, 1) ** 0.5) + 1
    if name == "lightgbm":
        estimator = getattr(lightgbm_package(), f"LGBM{kind}")(n_jobs=1, verbose=-1, **common)
        if not as_logged:
            estimator.set_params(**_for_few_rows(rows))
        return made(estimator, is_trees=True, is_native=True, suits_sample=not as_logged)
    if name == "linear":
        linear = linear_model.Ridge(alpha=weight_unit)
        if examples.classes:
            solver = "newton-cholesky" if examples.classes == 2 else "lbfgs"
            linear = linear_model.LogisticRegression(C=1 / weight_unit, solver=solver)
        return made(linear, is_trees=False)
    # One nat in the units of a tree's impurity, which is a mean of bits or of squared errors.
    nat = (1 / np.log(2) if examples.classes else 2 * label_unit**2) / examples.weight.sum()
    pruned = {"criterion": "log_loss" if examples.classes else "squared_error", **common}
    if name == "tree":
        estimator = getattr(tree, f"DecisionTree{kind}")(
            min_samples_leaf=leaf // 2 + 1, ccp_alpha=float(_SPLIT_NATS * nat), **pruned
        )
        return made(estimator, is_trees=True, caution=0.05)
    if name == "forest":
        estimator = getattr(ensemble, f"RandomForest{kind}")(
            n_estimators=50,
            min_samples_leaf=leaf // 2 + 1,
            max_features=0.4,
            max_samples=min(_FOREST_ROWS, rows // 2),
            **pruned,
        )
        return made(estimator, is_trees=True, caution=0.01)
    estimator = getattr(ensemble, f"HistGradientBoosting{kind}")(
        max_iter=50,
        learning_rate=0.15,
        max_leaf_nodes=8,
        min_samples_leaf=leaf,
        l2_regularization=5.0 * weight_unit,
        early_stopping=False,
        **common,
    )
    return made(estimator, is_trees=True)


def _for_few_rows(rows: int) -> dict[str, int]:
    """Lower LightGBM's least counts of rows where they would forbid nearly every split."""
    usual = {"min_child_samples": 20, "min_data_per_group": 100, "cat_smooth": 10}
    usual |= {"min_data_in_bin": 3}
    return {name: min(ceil(count * rows / _FEW_ROWS), count) for name, count in usual.items()}


def checked_model(
    settings: Training, examples: Examples, layout: Layout, seed: int
) -> tuple[Model, str]:
    """Return the model and the metric, and refuse one that does not fit the label."""
    metric = settings.metric or ("log_loss" if examples.classes else "rmse")
    if (metric in _OF_NUMBERS) == bool(examples.classes):
        label = "has classes" if examples.classes else "is continuous: use rmse or mae"
        raise InputError(f"--metric {metric} does not fit the label, which {label}.")
    if (own := own_estimator(settings.model)) is None:
        name = settings.model.strip().casefold()
        model = named_model(name, examples, seed, as_logged=bool(settings.model_option))
    else:
        is_native = type(own).__module__.startswith("lightgbm.")
        model = Model(type(own).__name__, own, is_native, is_native=is_native, as_logged=True)
    model = _with_options(model, settings.model_option, layout)
    if model.estimator.get_params().get("random_state", 0) is None:
        model.estimator.set_params(random_state=seed % 2**32)
    _refuse_unfit(model, examples)
    return model, metric


def _with_options(model: Model, options: Sequence[str], layout: Layout) -> Model:
    """Set each `--model-option`, and take from the estimator those that speak of columns."""
    asked = {n.strip(): _parameter(v.strip()) for n, _, v in (o.partition("=") for o in options)}
    estimator = model.estimator
    # LightGBM takes any name, and would ignore a misspelt one.
    spelling = _spellings(estimator) if model.is_native else {}
    known = [*estimator.get_params(), *spelling]
    if unknown := [name for name in asked if name not in known]:
        nearest = suggestion(unknown[0], known) or f" It has {listing(known, 30)}."
        raise InputError(
            f"--model-option: --model {model.name} has no parameter {unknown[0]!r}.{nearest}"
        )
    if model.is_native:
        own, usual = estimator.get_params(), type(estimator)().get_params()
        own = {n: v for n, v in own.items() if n not in usual or v != usual[n]}
        estimator, asked = type(estimator)(), _respelt(own, spelling) | _respelt(asked, spelling)
        if of_files := [name for name in _OF_FILES if name in asked]:
            raise InputError(
                f"--model-option {of_files[0]} acts only where LightGBM reads a file. "
                f"{_OF_FILES[of_files[0]]}"
            )
    held = {} if model.is_native else estimator.get_params(deep=False)
    by_column = {}
    for name, value in (held | asked).items():
        value = _parameter(value) if isinstance(value, str) else value
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if name in column_options.NAMES and value not in (None, [], *column_options.KEYWORDS):
            by_column[name] = value
    estimator.set_params(**{name: v for name, v in asked.items() if name not in by_column})
    estimator.set_params(**dict.fromkeys(by_column.keys() & held))
    columns = ColumnOptions.of(by_column, layout, asked.get("max_bin"))
    # These need a number to be one column, as it is for trees.
    is_trees = model.is_trees or bool(columns.monotone or columns.categories)
    return replace(model, estimator=estimator, is_trees=is_trees, columns=columns)


def _spellings(estimator: Any) -> dict[str, str]:
    """Map each name of a LightGBM parameter to the one that overrules the others.

    The estimator always hands on its own arguments, so an alias beside one would be ignored.
    """
    arguments = type(estimator)().get_params()
    aliases = lightgbm_package().basic._ConfigAliases._get_all_param_aliases()
    return {
        name: next((one for one in names if one in arguments), main)
        for main, names in aliases.items()
        for name in names
    }


def _respelt(given: Mapping[str, Any], spelling: Mapping[str, str]) -> dict[str, Any]:
    first: dict[str, str] = {}
    for name, value in given.items():
        if (other := first.setdefault(spelling.get(name, name), name)) != name and not (
            np.array_equal(given[other], value)
        ):
            raise InputError(
                f"--model-option: {other} and {name} are one parameter of LightGBM. Give only one."
            )
    return {main: given[name] for main, name in first.items()}


def _refuse_unfit(model: Model, examples: Examples) -> None:
    from sklearn.base import is_classifier, is_regressor
    from sklearn.utils.validation import has_fit_parameter

    estimator, said = model.estimator, f"--model {model.name}"
    if examples.classes and not (is_classifier(estimator) and hasattr(estimator, "predict_proba")):
        raise InputError(
            f"The label has classes, so {said} must be a classifier with predict_proba."
        )
    if not examples.classes and not is_regressor(estimator):
        raise InputError(f"The label is continuous, so {said} must be a regressor.")
    if examples.classes and model.is_native and estimator.objective not in OF_CLASSES:
        raise InputError(
            f"The label has classes, and the objective {estimator.objective!r} gives no "
            "probabilities. To predict the label as a number, add --task regression."
        )
    is_weighted = not np.allclose(examples.weight, examples.weight[0])
    if is_weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{said} takes no sample_weight, and the sampled rows have weights. Choose another "
            "model, or give unweighted rows that all fit in --sample-rows."
        )


def own_estimator(given: Any) -> Any:
    """Return a fresh copy of the user's estimator, or None for a built-in model."""
    from sklearn.base import BaseEstimator, clone

    if isinstance(given, str) and given.strip().casefold() in NAMES:
        if given.strip().casefold() == "lightgbm":
            lightgbm_package()
        return None
    if fitted := fitted_model(given):
        return fitted.estimator
    found = given
    if isinstance(given, str):
        try:
            found = resolve_name(given.strip()) if "." in given else None
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"--model {given!r} cannot be imported: {error}") from None
    if isinstance(found, type) and issubclass(found, BaseEstimator):
        try:
            return found()
        except TypeError as error:
            raise InputError(f"--model {given!r} needs arguments: {error}") from None
    if isinstance(found, BaseEstimator):
        return clone(found)
    raise InputError(
        f"--model must be {', '.join(NAMES)} or a scikit-learn estimator, such as "
        f"sklearn.ensemble.ExtraTreesClassifier, not {given!r}.{suggestion(str(given), NAMES)}"
    )


def _parameter(text: str) -> Any:
    """Read a Python or YAML value, such as 3, 1e-3, None, true, sqrt or [64, 32]."""
    for read in (ast.literal_eval, yaml.safe_load):
        with suppress(ValueError, SyntaxError, yaml.YAMLError):
            return read(text)
    return text
