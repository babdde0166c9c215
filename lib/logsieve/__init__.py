"""Screen the features of a click log in one pass, on PySpark.

The names below are the whole public surface. They load on first use, because executors import
this package with nothing but numpy and pyarrow installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logsieve.redaction import redacting_errors
from logsieve.version import __version__ as __version__

if TYPE_CHECKING:
    from logsieve import transform
    from logsieve.errors import InputError
    from logsieve.jobs.ablate.main import ablate
    from logsieve.jobs.diagnose.main import diagnose
    from logsieve.jobs.diversity.main import diversity
    from logsieve.jobs.evaluate.main import evaluate
    from logsieve.jobs.nightly.main import nightly
    from logsieve.jobs.result import Result, load
    from logsieve.jobs.screen.main import screen
    from logsieve.jobs.select.main import select

__all__ = [
    "InputError",
    "Result",
    "ablate",
    "diagnose",
    "diversity",
    "evaluate",
    "load",
    "nightly",
    "screen",
    "select",
    "transform",
]

_HOMES = {
    "InputError": "logsieve.errors",
    "Result": "logsieve.jobs.result",
    "ablate": "logsieve.jobs.ablate.main",
    "diagnose": "logsieve.jobs.diagnose.main",
    "diversity": "logsieve.jobs.diversity.main",
    "evaluate": "logsieve.jobs.evaluate.main",
    "load": "logsieve.jobs.result",
    "nightly": "logsieve.jobs.nightly.main",
    "screen": "logsieve.jobs.screen.main",
    "select": "logsieve.jobs.select.main",
}


def __getattr__(name: str) -> Any:
    if name == "transform":
        return import_module("logsieve.transform")
    if name not in _HOMES:
        raise AttributeError(f"module 'logsieve' has no attribute {name!r}")
    found = getattr(import_module(_HOMES[name]), name)
    # Spark's errors quote the addresses that it was given.
    globals()[name] = found if isinstance(found, type) else redacting_errors()(found)
    return globals()[name]
