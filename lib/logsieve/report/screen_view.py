"""The ranked table of a screen."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pyarrow as pa
from rich.console import RenderableType
from rich.text import Text

from logsieve.errors import counted
from logsieve.measures.verdict import VERDICTS, percent
from logsieve.report.text import more, number, open_table, plain

_COLOURS = {"keep": "green", "weak": "yellow", "suspect": "bold red"}
# Each column, with the terminal width from which there is room for it.
_MEASURES = {
    "coverage": (60, "filled", ".0%"),
    "auc": (70, "AUC", ".3f"),
    "pearson": (50, "r", "+.3f"),
    "mi_adjusted": (78, "adj. MI", ".4f"),
}
_WHY_FROM = 130


def screen_view(tables: Mapping[str, pa.Table], width: int, lines: int) -> Iterator[RenderableType]:
    features = tables["features"].to_pylist()
    suspects = [row for row in features if row["verdict"] == "suspect"]
    shown = features[: max(lines - 2 * len(suspects[:3]), 8)]
    measures = {
        name: style[1:]
        for name, style in _MEASURES.items()
        if width >= style[0] and any(row[name] is not None for row in shown)
    }
    table = open_table()
    table.add_column("#", justify="right", style="dim", no_wrap=True)
    room = max(min(width - 24 - 9 * len(measures), 32), 8)
    table.add_column("feature", no_wrap=True, max_width=room)
    table.add_column("verdict", no_wrap=True)
    for title in ["gain", *(title for title, _ in measures.values())]:
        table.add_column(title, justify="right", no_wrap=True)
    if width >= _WHY_FROM:
        longest = min(max(plain(row["feature"]).cell_len for row in shown), room)
        table.add_column("why", no_wrap=True, max_width=width - longest - 28 - 8 * len(measures))
    for row in shown:
        table.add_row(
            str(row["rank"]),
            plain(row["feature"]),
            plain(row["verdict"], _COLOURS.get(row["verdict"], "dim")),
            percent(row["gain"]),
            *(number(row[name], pattern) for name, (_, pattern) in measures.items()),
            *[plain(row["why"])] * (width >= _WHY_FROM),
        )
    yield table
    yield from more(len(features) - len(shown), "features")

    verdicts = Counter(row["verdict"] for row in features)
    found = ", ".join(f"{verdicts[name]:,} {name}" for name in VERDICTS if verdicts[name])
    yield Text(f"\n{counted(len(features), 'feature')}: {found}.")
    for row in suspects[:3]:
        yield Text.assemble(("suspect ", "bold red"), plain(f"{row['feature']}: {row['why']}"))
