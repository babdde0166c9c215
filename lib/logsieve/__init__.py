"""Screen the features of a click log in one pass, on PySpark.

The names below are the whole public surface. They load on first use, because executors import
this package with nothing but numpy and pyarrow installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logsieve import transform
    from logsieve.errors import InputError
    from logsieve.pipelines.ensembles import diversity
    from logsieve.pipelines.evaluation import evaluate
    from logsieve.pipelines.nightly import nightly
    from logsieve.pipelines.result import Result
    from logsieve.pipelines.screening import screen
    from logsieve.pipelines.selecting import select

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Result",
    "diversity",
    "evaluate",
    "nightly",
    "screen",
    "select",
    "transform",
]

_HOMES = {
    "InputError": "logsieve.errors",
    "Result": "logsieve.pipelines.result",
    "diversity": "logsieve.pipelines.ensembles",
    "evaluate": "logsieve.pipelines.evaluation",
    "nightly": "logsieve.pipelines.nightly",
    "screen": "logsieve.pipelines.screening",
    "select": "logsieve.pipelines.selecting",
}


def __getattr__(name: str) -> Any:
    if name == "transform":
        return import_module("logsieve.transform")
    if name not in _HOMES:
        raise AttributeError(f"module 'logsieve' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
