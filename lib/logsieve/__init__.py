"""Screen the features of a click log in one pass, on PySpark.

Start with `help(logsieve.screen)`. The names in `__all__` are the whole public surface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from logsieve.version import __version__ as __version__

__all__ = [
    "AblateResult", "Chart", "Decision", "DiagnoseResult", "DiscoverResult", "DiversityResult",
    "EvaluateResult", "InputError", "NightlyResult", "Result", "ScreenResult", "SelectResult",
    "ablate", "diagnose", "discover", "diversity", "evaluate", "load", "nightly", "screen",
    "select", "transform",
]  # fmt: skip
# The other names are in `api`.
_HOMES = {
    "Chart": "report.chart",
    "Decision": "report.decision",
    "InputError": "errors",
    "Result": "jobs.result",
    "load": "jobs.result",
}

if TYPE_CHECKING:
    from logsieve import transform
    from logsieve.api import (
        AblateResult,
        DiagnoseResult,
        DiscoverResult,
        DiversityResult,
        EvaluateResult,
        NightlyResult,
        ScreenResult,
        SelectResult,
        ablate,
        diagnose,
        discover,
        diversity,
        evaluate,
        nightly,
        screen,
        select,
    )
    from logsieve.errors import InputError
    from logsieve.jobs.result import Result, load
    from logsieve.report.chart import Chart
    from logsieve.report.decision import Decision
else:
    # Names load on first use, because executors import this package with only numpy and pyarrow.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'logsieve' has no attribute {name!r}")
        if name == "transform":
            return import_module("logsieve.transform")
        return getattr(import_module(f"logsieve.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
