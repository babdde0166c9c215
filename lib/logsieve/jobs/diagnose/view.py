"""What the terminal shows of a diagnosis."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from logsieve.errors import counted, percent
from logsieve.report.text import Tables, more, plain

_EXCESS = ("excess", "ci_low", "ci_high")


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    slices, most = tables["slices"].to_pylist(), max(lines // 2, 3)
    for row in slices[:most]:
        share = f", {percent(row['share'])} of the whole" if row["share"] is not None else ""
        excess = "excess {} [{}, {}]".format(*map(_amount, (row[key] for key in _EXCESS))) + share
        name = "all rows" if row["slice"] == "true" else row["slice"]
        yield plain(f"{row['rank']:>2}  {name}", "bold")
        yield Text(f"    {counted(row['rows'], 'row')}; {excess}", "dim")
    yield from more(len(slices) - most, "slices")
