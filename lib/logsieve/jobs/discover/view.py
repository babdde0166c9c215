"""What the terminal shows of a discovery."""

from collections.abc import Iterator

from rich.console import RenderableType

from logsieve.errors import counted
from logsieve.report.text import Tables, more, number, open_table, plain


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    if not (rows := tables["discovered"].to_pylist()):
        return
    [run], most = tables["runs"].to_pylist(), max(lines // 3, 5)
    table = open_table()
    for name in ("#", "lift", "total"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("feature", overflow="fold")
    for row in rows[:most]:
        feature = plain(row["feature"], "bold")
        feature.append("\n").append(plain(row["meaning"], "not bold"))
        lifts = (number(row[key], "+.2%") for key in ("lift", "total_lift"))
        table.add_row(str(row["rank"]), *lifts, feature)
    yield table
    yield from more(len(rows) - most, "discovered")
    yield plain(
        "Lift is the share of the current model's loss that a feature removes after those above "
        f"it ({run['model']}, tested on {counted(run['test_rows'], 'row')}).",
        "dim",
    )
