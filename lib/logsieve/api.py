"""The jobs as Python functions, and the result that each returns.

Each function's keywords come from its command's options. After changing a function or an option,
run `python -m tests.docs.reference`, which writes `api.pyi` and the manual's page on Python.
"""

from __future__ import annotations

import warnings
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from logsieve.jobs.ablate.options import AblateSettings
from logsieve.jobs.commands import find_commands
from logsieve.jobs.diagnose.options import DiagnoseSettings
from logsieve.jobs.discover.options import DiscoverSettings
from logsieve.jobs.diversity.options import DiversitySettings
from logsieve.jobs.evaluate.options import EvaluateSettings
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.result import Result
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.select.options import SelectSettings
from logsieve.options.keywords import Names, keywords_of
from logsieve.options.loading import load_settings
from logsieve.redaction import redacting_errors


class _OfFeatures(Result):
    features: pd.DataFrame
    feature_rates: pd.DataFrame


class _OfModels(Result):
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    confusion: pd.DataFrame
    curves: pd.DataFrame
    calibration: pd.DataFrame


class DiscoverResult(Result):
    """What `discover` returns. `discovered` lists the features; `runs.transforms` makes them."""

    discovered: pd.DataFrame
    feature_rates: pd.DataFrame


class ScreenResult(_OfFeatures):
    """What `screen` returns. Start with `features`, which has each feature's gain and verdict."""

    moments: pd.DataFrame
    contingency: pd.DataFrame
    feature_confusion: pd.DataFrame
    feature_pairs: pd.DataFrame


class SelectResult(_OfFeatures):
    """What `select` returns. `selection` has each method's steps, in the order of choice."""

    selection: pd.DataFrame


class AblateResult(Result):
    """What `ablate` returns: each feature's lift in `ablation`, and what can go in `pruning`."""

    ablation: pd.DataFrame
    pruning: pd.DataFrame


class EvaluateResult(_OfModels):
    """What `evaluate` returns. `comparisons` holds the `metrics` against the baseline's."""

    by_day: pd.DataFrame


class DiversityResult(Result):
    """What `diversity` returns. Start with `blend`, which has the advised weights."""

    blend: pd.DataFrame
    diversity_pairs: pd.DataFrame
    diversity: pd.DataFrame


class DiagnoseResult(Result):
    """What `diagnose` returns: the worst `slices`, and in `diagnosis` how they add up."""

    slices: pd.DataFrame
    diagnosis: pd.DataFrame


class NightlyResult(ScreenResult, _OfModels, DiversityResult):
    """What `nightly` returns: the day's `alerts` and `daily` figures, and the window's tables."""

    alerts: pd.DataFrame
    daily: pd.DataFrame


@keywords_of(DiscoverSettings)
def discover(data: Any, label: str | None = None, **options: Any) -> DiscoverResult:
    """Try histories, crosses and other new features, and list those that lift a model.

    `data` is as for `screen`. With `out`, it also writes `out/transforms.yaml`, from which
    `transform.fit` makes the features. `model` may be your own fitted LightGBM model.

    >>> options = {"in_use": "site", "features": "age", "time": "none", "top": 1}
    >>> logsieve.discover("clicks", label="click", **options).discovered.feature[0][:3]
    'age'
    """
    return DiscoverResult.of(_run("discover", data, label, options))


@keywords_of(ScreenSettings)
def screen(data: Any, label: Names | None = None, **options: Any) -> ScreenResult:
    """Measure every feature of a log against its label, in one scan.

    `data` is a Spark, pandas or Polars DataFrame, an Arrow table, a path, a glob, a list of paths,
    `"table:db.name"` or `"sql:SELECT ..."`. A mistake in it or in an option raises `InputError`.

    >>> result = logsieve.screen("clicks", label="click", exclude="model_*")
    >>> result.features[["feature", "verdict"]].head(2)
             feature  verdict
    0  dwell_seconds  suspect
    1           site     keep
    """
    return ScreenResult.of(_run("screen", data, label, options))


@keywords_of(SelectSettings)
def select(data: Any, label: Names | None = None, **options: Any) -> SelectResult:
    """Choose the features that work best together, by one method or several, from one scan.

    `data` is as for `screen`. A wrapper's `model` may also be a scikit-learn estimator.

    >>> result = logsieve.select("clicks", label="click", features="site,past_*,browser", top=2)
    >>> result.selection.feature[0]
    'site'
    """
    return SelectResult.of(_run("select", data, label, options))


@keywords_of(AblateSettings)
def ablate(data: Any, label: str | None = None, **options: Any) -> AblateResult:
    """Retrain a model with each candidate added, and with each feature in use dropped.

    `data` is as for `screen`. `model` may also be a scikit-learn estimator, or your own fitted
    LightGBM model, which gives its parameters and, without `in_use`, its features.

    >>> result = logsieve.ablate("clicks", label="click", in_use="site", features="age")
    >>> result.ablation[["feature", "change", "verdict"]]
      feature change verdict
    0     age    add   helps
    1    site   drop   helps
    """
    return AblateResult.of(_run("ablate", data, label, options))


@keywords_of(EvaluateSettings)
def evaluate(data: Any, label: str | None = None, **options: Any) -> EvaluateResult:
    """Judge any number of models by their logged scores, in one scan.

    `data` is as for `screen`. `runs.failed_on` lists the findings that `fail_on` names.

    >>> result = logsieve.evaluate("clicks", label="click", score="model_new", baseline="model_old")
    >>> print(result.decisions[0].lead)
    model_new beats model_old on AUC, log loss and calibration.
    """
    return EvaluateResult.of(_run("evaluate", data, label, options))


@keywords_of(DiversitySettings)
def diversity(data: Any, label: str | None = None, **options: Any) -> DiversityResult:
    """Measure how differently models vote, and find their best blend, in one scan of the scores.

    `data` is as for `screen`.

    >>> result = logsieve.diversity("clicks", label="click", score="model_*", threshold="rate")
    >>> result.blend.model[0]
    'model_new'
    """
    return DiversityResult.of(_run("diversity", data, label, options))


@keywords_of(DiagnoseSettings)
def diagnose(data: Any, label: str | None = None, **options: Any) -> DiagnoseResult:
    """Find the slices in which a model got worse, loses to another, or is miscalibrated.

    `data` is as for `screen`. Each of `slices.slice` is a condition that `where` takes.

    >>> result = logsieve.diagnose("clicks", "click", score="model_old", features="age,browser")
    >>> result.slices.slice[0].split()[0]
    'age'
    """
    return DiagnoseResult.of(_run("diagnose", data, label, options))


@keywords_of(NightlySettings)
def nightly(data: Any, label: Names | None = None, **options: Any) -> NightlyResult:
    """Read one day of a log, store its states, and write the tables of the window that it ends.

    `data` is as for `screen`. Of several dates, the result holds the last one's tables, and
    the `alerts` of them all. `runs.failed_on` lists the last one's alerts that `fail_on` names.

    >>> night = {"date": "2024-05-01", "date_column": "dt", "out": "sieve"}
    >>> result = logsieve.nightly("clicks", label="click", **night)
    >>> print(result.decisions[0].lead)
    It is too early to say whether anything broke on 2024-05-01.
    """
    nights = _run("nightly", data, label, options)
    if nights.unsent:
        warnings.warn(nights.unsent, stacklevel=2)
    return NightlyResult.of(nights.last)


@redacting_errors()  # Spark's errors quote the addresses that it was given.
def _run(name: str, data: Any, label: Names | None, options: dict[str, Any]) -> Any:
    command = find_commands()[name]
    settings = load_settings(command.settings, {"label": label, **options})
    return resolve_name(command.run)(data, settings)
