"""Runs `transform fit` and `transform apply`."""

from typing import Any


def run_transform(command: str, inputs: list[str], settings: Any) -> int:
    raise NotImplementedError
