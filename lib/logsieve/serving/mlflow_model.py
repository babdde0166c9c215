"""MLflow loads a logged fit through this module, whose name the logged models hold."""

from dataclasses import dataclass
from typing import Any

from logsieve.serving.loaded import Loaded
from logsieve.serving.loading import load


@dataclass(frozen=True)
class _Model:
    fit: Loaded

    def predict(self, rows: Any, params: Any = None) -> Any:
        return self.fit.transform(rows)


def _load_pyfunc(path: str) -> _Model:
    return _Model(load(path, supplied=None))
