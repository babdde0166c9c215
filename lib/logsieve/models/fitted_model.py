"""Reads the parameters and the features of a LightGBM model that the user has trained."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from logsieve.errors import InputError, listing, shortened
from logsieve.models.options import Training, is_lightgbm
from logsieve.sources.log import Log

Settings = TypeVar("Settings", bound=Training)

# LightGBM's objectives that predict probabilities.
OF_CLASSES = [None, "binary", "cross_entropy", "xentropy", "multiclass", "softmax"]
OF_CLASSES += ["multiclassova", "multiclass_ova", "ova", "ovr"]
# The parameters that belong to the data or the machine on which the model was trained.
_OF_THAT_TRAINING = (
    "num_iterations early_stopping_round categorical_feature num_class metric verbosity "
    "num_threads device_type tree_learner num_machines machines label_column weight_column "
    "group_column ignore_column data valid"
)


@dataclass(frozen=True)
class FittedModel:
    # An estimator with its parameters, not yet fitted.
    estimator: Any
    # As LightGBM spells them, with underscores for spaces.
    features: list[str]
    categories: list[str]


def lightgbm_package() -> Any:
    try:
        return import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise InputError(
            f"LightGBM cannot be loaded: {shortened(str(error), 200)}\n"
            "It needs `pip install lightgbm` and OpenMP: `apt-get install libgomp1`, or "
            "`brew install libomp`. Or use scikit-learn's boosting, with --model gbdt."
        ) from None


def fitted_model(given: Any) -> FittedModel | None:
    """Read a booster, a fitted estimator or a model file. Return None for any other model."""
    from sklearn.base import clone

    if not is_lightgbm(given):
        return None
    lightgbm = lightgbm_package()
    booster = _read(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(given, lightgbm.LGBMModel):
        if not given.__sklearn_is_fitted__():
            return None
        booster, estimator = given.booster_, clone(given)
        if booster.best_iteration > 0:  # A callback may have stopped it, which a clone forgets.
            counts = lightgbm.basic._ConfigAliases.get("num_iterations") & {*given.get_params()}
            estimator.set_params(**dict.fromkeys(counts, booster.best_iteration))
    elif isinstance(booster, lightgbm.Booster):
        estimator = _estimator(booster)
    else:
        return None
    described = booster.dump_model(num_iteration=1)["feature_infos"]
    categories = [name for name, own in described.items() if own["values"]]
    return FittedModel(estimator, booster.feature_name(), categories)


def with_features_of_model(settings: Settings, log: Log) -> Settings:
    """Take --in-use from a fitted model, unless it is given, and add the model's categories."""
    if not (model := fitted_model(settings.model)):
        return settings
    given = dict(settings)
    columns = {name.replace(" ", "_"): name for name in log.names} | {n: n for n in log.names}
    if not given["in_use"] and (absent := [n for n in model.features if n not in columns]):
        if model.features[0] == "Column_0":
            raise InputError(
                "--model was trained on columns without names. Name them, in their order, with "
                "--in-use."
            )
        raise InputError(
            f"--model was trained on {listing(absent)}, which the log lacks. Add each with "
            "--derive or --join, or name the model's features with --in-use."
        )
    if len(given["in_use"]) == len(model.features) and model.features[0] == "Column_0":
        columns = dict(zip(model.features, given["in_use"], strict=True))
    categories = [columns[name] for name in model.categories if name in columns]
    return settings.model_copy(
        update={
            "in_use": given["in_use"] or [columns[name] for name in model.features],
            "categorical": [*given["categorical"], *categories],
        }
    )


def _read(path: str | os.PathLike[str]) -> Any:
    lightgbm = lightgbm_package()
    try:
        with open(path, encoding="utf-8") as file:
            text = file.read()
        if not text.startswith("tree"):
            raise ValueError("it is not what `Booster.save_model` writes")
        return lightgbm.Booster(model_str=text)
    except (OSError, ValueError, lightgbm.basic.LightGBMError) as error:
        cause = "it is no text" if isinstance(error, UnicodeError) else shortened(str(error), 200)
        raise InputError(f"--model {os.fspath(path)!r} is no LightGBM model: {cause}.") from None


def _estimator(booster: Any) -> Any:
    """Return an estimator that trains as this booster was trained, for as many rounds as it has."""
    lightgbm = lightgbm_package()
    aliases = lightgbm.basic._ConfigAliases
    dropped = aliases.get(*_OF_THAT_TRAINING.split(), "objective")
    # The model's own record has every parameter, under its main name.
    recorded = booster._get_loaded_param() or booster.params
    parameters = {name: own for name, own in recorded.items() if name not in dropped}
    objective = recorded.get("objective", "regression")
    if objective in ("custom", "none", "lambdarank", "rank_xendcg"):
        raise InputError(
            f"--model has the objective {objective!r}, which cannot be trained again from the "
            "model alone. Give an estimator with an objective for classes or numbers."
        )
    kind = lightgbm.LGBMClassifier if objective in OF_CLASSES else lightgbm.LGBMRegressor
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return kind(**parameters, objective=objective, n_estimators=rounds, n_jobs=1, verbose=-1)
