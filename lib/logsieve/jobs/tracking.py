"""--mlflow: logs a run, or a fit, to the tracking server that MLflow is set up for."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from logsieve.errors import InputError, WriteError, shortened
from logsieve.jobs.saving import page_of
from logsieve.locations import with_file_scheme
from logsieve.redaction import redacted
from logsieve.report.text import Tables, by_label, headlines, metric_title, of_all_rows, run_of
from logsieve.store.loading import REPORT, to_parquet

_MOST_SUBJECTS = 50
# A label and a feature must fit in MLflow's 250 characters together.
_LONGEST_PART = 100
_SERVING_NEEDS = ("numpy", "pandas", "pyarrow", "pydantic", "pyyaml")


def check_tracking(experiment: str) -> None:
    """Refuse, before the scan, a store that cannot work. A server that is down costs no run."""
    if not _mlflow().get_tracking_uri().startswith(("http", "databricks")):
        _experiment_id(experiment)


def _mlflow() -> Any:
    try:
        return import_module("mlflow")
    except ImportError:
        raise InputError(
            "--mlflow needs MLflow: `pip install mlflow-skinny sqlalchemy alembic`."
        ) from None


def _experiment_id(experiment: str) -> str:
    """Find or create the experiment."""
    mlflow = _mlflow()
    try:
        client = mlflow.MlflowClient()
        known = client.get_experiment_by_name(experiment)
        number = known.experiment_id if known else client.create_experiment(experiment)
    except Exception as error:  # Each kind of store raises its own.
        raise InputError(
            f"--mlflow: the store cannot be used: {_cause(error)} Check MLFLOW_TRACKING_URI. A "
            "local store needs `pip install sqlalchemy alembic`."
        ) from None
    if known and known.lifecycle_stage != "active":
        raise InputError(
            f"--mlflow: the experiment {experiment!r} is deleted. Restore it, or name another."
        )
    return str(number)


def _cause(error: Exception) -> str:
    return shortened(" ".join(str(error).split()), 400)


def track_tables(experiment: str, tables: Tables) -> None:
    run = run_of(tables)
    settings = json.loads(run["settings"]) | {"input": run["input"]}
    name = " ".join([run["command"], *run.get("dates", [])[-1:]])
    with _tracked(experiment, name, settings) as (mlflow, folder):
        mlflow.set_tags({"logsieve.run_id": run["run_id"], "logsieve.command": run["command"]})
        labels = by_label(tables)
        for label, own in labels.items():
            start = f"{_part(label)}/" if len(labels) > 1 else ""
            figures = {start + key: value for key, value in _figures(own) if value is not None}
            mlflow.log_metrics(figures)
        (folder / "tables").mkdir()
        for table, content in tables.items():
            (folder / "tables" / f"{table}.parquet").write_bytes(to_parquet(content))
        (folder / REPORT).write_text(page_of(tables), "utf-8")
        mlflow.log_artifacts(str(folder))


def track_fit(experiment: str, settings: Mapping[str, Any], write: Callable[[str], None]) -> None:
    """Log a fit as the model `transforms`. `write` saves the fit in the directory it is given."""
    with _tracked(experiment, "transform fit", settings) as (mlflow, folder):
        write(with_file_scheme(f"{folder}/fitted"))
        # The model carries this package, so that it loads where logsieve is not installed.
        ignored = shutil.ignore_patterns("__pycache__", "*.c")
        shutil.copytree(Path(__file__).parents[1], folder / "logsieve", ignore=ignored)
        mlflow.pyfunc.log_model(
            name="transforms",
            loader_module="logsieve.serving.mlflow_model",
            data_path=str(folder / "fitted"),
            code_paths=[str(folder / "logsieve")],
            pip_requirements=[f"{name}=={metadata.version(name)}" for name in _SERVING_NEEDS],
        )


@contextmanager
def _tracked(experiment: str, name: str, settings: Mapping[str, Any]) -> Iterator[tuple[Any, Path]]:
    mlflow = _mlflow()
    try:
        number = _experiment_id(experiment)
        started = mlflow.start_run(
            experiment_id=number, run_name=name, nested=bool(mlflow.active_run())
        )
        with started, tempfile.TemporaryDirectory() as folder:
            given = {key: value for key, value in settings.items() if value not in (None, [])}
            mlflow.log_params(
                {key: shortened(str(redacted(value)), 500) for key, value in given.items()}
            )
            yield mlflow, Path(folder)
    except (mlflow.MlflowException, OSError, InputError) as error:
        cause = str(error) if isinstance(error, InputError) else _cause(error)
        raise WriteError(
            f"Cannot log to MLflow, but what --out holds is complete: {cause}"
        ) from None


def _figures(tables: Tables) -> Iterator[tuple[str, float | None]]:
    run = run_of(tables)
    yield from ((name, run[name]) for name in ("rows_used", "label_mean", "seconds"))
    for table, column in (("metrics", "value"), ("comparisons", "difference")):
        for row in headlines(tables[table]) if table in tables else ():
            cut = re.sub(r"[.+]", "_", metric_title(row).partition("@")[2])
            name = "_".join(filter(None, [row["metric"], cut, column if column != "value" else ""]))
            yield f"{_part(row['model'])}/{name}", row[column]
    for table, subject, columns in (
        ("features", "feature", ("gain", "gain_over_baseline")),
        ("ablation", "feature", ("lift",)),
        ("blend", "model", ("weight",)),
    ):
        for row in of_all_rows(tables[table])[:_MOST_SUBJECTS] if table in tables else ():
            yield from ((f"{column}/{_part(row[subject])}", row[column]) for column in columns)
    yield from ((table, len(tables[table])) for table in ("alerts", "slices") if table in tables)


def _part(name: str) -> str:
    """Spell a column's name as one folder of a metric's name, which MLflow may use as a path.

    A name that must be changed gets a hash of itself, so that no two columns share a metric.
    """
    safe = re.sub(r"[^\w. -]|^\.|[. ]$", "_", name)[:_LONGEST_PART]
    return name if safe == name != "" else f"{safe}-{zlib.crc32(name.encode()):08x}"
