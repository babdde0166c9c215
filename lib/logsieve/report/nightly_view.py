"""What the terminal shows of a night."""

from collections.abc import Mapping

import pyarrow as pa
from rich.console import RenderableType


def nightly_view(tables: Mapping[str, pa.Table], width: int, lines: int) -> list[RenderableType]:
    raise NotImplementedError
