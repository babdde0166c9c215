"""The ranked table of a screen."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from rich.console import RenderableType

from logsieve.errors import percent
from logsieve.report.text import (
    more,
    number,
    of_all_rows,
    open_table,
    plain,
    segments_note,
)

_COLOURS = {"keep": "green", "needed": "green", "weak": "yellow", "suspect": "bold red"}
# For each column: the least terminal width that shows it, its title and its number format.
_MEASURES = {
    "coverage": (60, "filled", ".0%"),
    "auc": (70, "AUC", ".3f"),
    "pearson": (50, "r", "+.3f"),
    "mi_adjusted": (78, "adj. MI", ".4f"),
}
_WHY_FROM = 130


def view(tables: Mapping[str, pa.Table], width: int, lines: int) -> Iterator[RenderableType]:
    features = of_all_rows(tables["features"])
    if not features:
        return
    shown = features[: max(lines, 8)]
    width -= max(max(len(row["verdict"]) for row in shown) - len("redundant"), 0)
    over_baseline = features[0]["gain_over_baseline"] is not None
    gains = {"gain_over_baseline": "added", "gain": "alone"} if over_baseline else {"gain": "gain"}
    measures = {
        name: (title, pattern)
        for name, (least, title, pattern) in _MEASURES.items()
        if width >= least + 9 * (len(gains) - 1) and any(row[name] is not None for row in shown)
    }
    table = open_table()
    table.add_column("#", justify="right", style="dim", no_wrap=True)
    room = max(min(width - 17 - 9 * (len(measures) + len(gains)), 32), 8)
    table.add_column("feature", no_wrap=True, max_width=room)
    table.add_column("verdict", no_wrap=True)
    for title in [*gains.values(), *(title for title, _ in measures.values())]:
        table.add_column(title, justify="right", no_wrap=True)
    if width >= _WHY_FROM:
        longest = min(max(plain(row["feature"]).cell_len for row in shown), room)
        table.add_column(
            "why", no_wrap=True, max_width=width - longest - 21 - 8 * (len(measures) + len(gains))
        )
    for row in shown:
        table.add_row(
            str(row["rank"]),
            plain(row["feature"]),
            plain(row["verdict"], _COLOURS.get(row["verdict"], "dim")),
            *(percent(row[name]) for name in gains),
            *(number(row[name], pattern) for name, (_, pattern) in measures.items()),
            *([plain(row["why"])] if width >= _WHY_FROM else []),
        )
    yield table
    yield from more(len(features) - len(shown), "features")
    yield from segments_note(tables["features"])
