"""The options of `diversity`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from logsieve.jobs.commands import Command
from logsieve.jobs.evaluate.options import ModelSettings
from logsieve.options.fields import Options, option


def _as_threshold(value: Any) -> Any:
    try:
        return value if value == "rate" else float(value)
    except (TypeError, ValueError):
        raise ValueError("must be one number, or 'rate'") from None


class Voting(Options):
    """votes"""

    threshold: Annotated[float | Literal["rate"], BeforeValidator(_as_threshold)] = option(
        0.5, "T|rate", "a model votes positive at score >= T; 'rate' is the overall rate"
    )


class DiversitySettings(ModelSettings, Voting):
    pass


COMMANDS = [
    Command(
        "diversity",
        DiversitySettings,
        "measure how differently models vote, and what blending them would gain",
        "INPUT... --label COL --score COL --score COL ... --out OUT",
        run="logsieve.jobs.diversity.main:run_diversity",
    ),
]
