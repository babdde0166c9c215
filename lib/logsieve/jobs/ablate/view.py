"""What the terminal shows of an ablation."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from logsieve.errors import percent
from logsieve.report.text import Tables, held_out, more, number, open_table, plain

_STYLES = {"helps": "green", "hurts": "red", "no effect": "dim", "cannot tell": "yellow"}
_TITLES = {"add": "candidate", "drop": "in use"}


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    rows, most = tables["ablation"].to_pylist(), max(lines // 2 - 4, 5)
    for change, title in _TITLES.items():
        if not (own := [row for row in rows if row["change"] == change]):
            continue
        table = open_table()
        table.add_column(title, no_wrap=True, max_width=max(width - 56, 10))
        table.add_column("verdict", no_wrap=True)
        for name in ("lift", "95% interval", "screen"):
            table.add_column(name, justify="right", no_wrap=True)
        for row in own[:most]:
            lift, low, high = (number(row[key], "+.2%") for key in ("lift", "ci_low", "ci_high"))
            verdict = Text(row["verdict"], _STYLES[row["verdict"]])
            table.add_row(
                plain(row["feature"]), verdict, lift, f"{low} to {high}", percent(row["gain"])
            )
        yield table
        yield from more(len(own) - most, "ablation")
        yield Text()
    first = rows[0]
    yield plain(
        f"Lift is the share of the loss on {held_out(first['basis'], tables)} that a feature "
        f"removes ({first['model']}, {first['rows']:,} rows).",
        "dim",
    )
