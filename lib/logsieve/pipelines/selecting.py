"""The selection, from top to bottom."""

from typing import Any

from logsieve.config.selection import SelectSettings
from logsieve.pipelines.result import Result
from logsieve.pipelines.run import Progress


def select(data: Any, label: str | None = None, **options: Any) -> Result:
    raise NotImplementedError


def run_selection(data: Any, settings: SelectSettings, progress: Progress | None = None) -> Result:
    raise NotImplementedError
