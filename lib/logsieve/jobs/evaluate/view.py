"""What the terminal shows of an evaluation."""

from collections.abc import Iterator
from itertools import accumulate

from rich.console import RenderableType

from logsieve.report.text import (
    Tables,
    headlines,
    metric_title,
    more,
    number,
    open_table,
    plain,
    segments_note,
)

_NAME_WIDTH = 20


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    rows = headlines(tables["metrics"])
    values = {(row["model"], metric_title(row)): row["value"] for row in rows}
    titles = list(dict.fromkeys(metric_title(row) for row in rows if row["value"] is not None))
    models = list(dict.fromkeys(tables["metrics"]["model"].to_pylist()))
    room = width - min(max(plain(model).cell_len for model in models), _NAME_WIDTH)
    ends = accumulate(max(len(title), 7) + 2 for title in titles)
    fitting = [title for title, end in zip(titles, ends, strict=True) if end <= room]
    most = max(lines, 4)

    table = open_table()
    table.add_column("model", no_wrap=True, max_width=_NAME_WIDTH)
    for title in fitting:
        table.add_column(title, justify="right", no_wrap=True)
    for model in models[:most]:
        table.add_row(plain(model), *(number(values.get((model, t)), "#.4g") for t in fitting))
    yield table
    yield from more(len(models) - most, "metrics")
    yield from segments_note(tables["metrics"])
