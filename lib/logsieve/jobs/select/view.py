"""What the terminal shows of a selection: one method's steps, or several methods side by side."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from logsieve.errors import counted, percent
from logsieve.jobs.select.decisions import steps_by_method
from logsieve.jobs.tables import Rows
from logsieve.report.text import (
    Tables,
    held_out,
    more,
    number,
    open_table,
    plain,
    segments_note,
)

_BAR = 20
_LEAST_NAME = 12
_GAIN_WIDTH = 9


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    if not (by_method := steps_by_method(tables)):
        return
    paths, is_one = list(by_method.values()), len(by_method) == 1
    longest = max(plain(row["feature"]).cell_len for steps in paths for row in steps)
    abreast = max((width - 4) // (min(max(longest, _LEAST_NAME), 24) + _GAIN_WIDTH + 2), 1)
    groups = [paths[start : start + abreast] for start in range(0, len(paths), abreast)]
    shown = max((lines - 2 * len(paths)) // len(groups) - 3, 10)
    for group in groups:
        yield _steps(group[0], shown, width) if is_one else _side_by_side(group, shown, width)
        yield from more(sum(max(len(steps) - shown, 0) for steps in group), "selection")
        yield Text()
    yield from map(_measured, paths)
    tested = held_out(paths[0][0]["gain_basis"], tables)
    yield Text(f"Gain is the share of the loss on {tested} that the steps so far remove.", "dim")
    yield from segments_note(tables["selection"])


def _steps(steps: Rows, shown: int, width: int) -> Table:
    table, has_bar = open_table(), width >= 80
    table.add_column("#", justify="right", style="dim", no_wrap=True)
    room = max(width - 38 - (_BAR + 2 if has_bar else 0), 8)
    table.add_column("feature", no_wrap=True, max_width=room)
    name = steps[0]["score_name"]
    for title in (name.replace("_", " "), "gain", "change"):
        table.add_column(title, justify="right", no_wrap=True)
    if has_bar:
        table.add_column(no_wrap=True)
    best, before = max(row["gain"] for row in steps), 0.0
    for row in steps[:shown]:
        is_share = name in ("added_gain", "importance")
        bar = "█" * round(_BAR * row["gain"] / best) if best > 0 else ""
        table.add_row(
            str(row["step"]),
            plain(row["feature"]),
            percent(row["score"]) if is_share else number(row["score"], "#.4g"),
            percent(row["gain"]),
            number(row["gain"] - before, "+.2%"),
            *([Text(bar, "green" if row["helps"] else "")] if has_bar else []),
            style=None if row["helps"] else "dim",
        )
        before = row["gain"]
        if row["step"] == _helping(steps) < len(steps[:shown]):
            table.add_row("", Text("─ enough ─", "yellow"))
    return table


def _side_by_side(paths: list[Rows], shown: int, width: int) -> Table:
    table = open_table()
    table.add_column("#", justify="right", style="dim", no_wrap=True)
    for steps in paths:
        room = max((width - 4) // len(paths) - _GAIN_WIDTH - 2, 8)
        table.add_column(steps[0]["method"], no_wrap=True, max_width=room)
        table.add_column("gain ", justify="right", no_wrap=True)
    for at in range(min(max(map(len, paths)), shown)):
        cells = []
        for steps in paths:
            if at >= len(steps):
                cells += [Text(), Text()]
                continue
            row, mark = steps[at], "*" if at + 1 == _helping(steps) < len(steps) else " "
            style = "" if row["helps"] else "dim"
            cells += [plain(row["feature"], style), Text(percent(row["gain"]) + mark, style)]
        table.add_row(str(at + 1), *cells)
    return table


def _helping(steps: Rows) -> int:
    return sum(row["helps"] for row in steps)


def _measured(steps: Rows) -> Text:
    last = steps[-1]
    rows = f"all {last['rows']:,} rows" if last["exact"] else f"{last['rows']:,} sampled rows"
    subsets = f", {counted(last['subsets'], 'subset')}" if last["subsets"] else ""
    return plain(f"{last['method']}: {last['gain_model']} model, {rows}{subsets}.", "dim")
