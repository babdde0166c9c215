"""What the terminal shows of an ensemble."""

from collections.abc import Iterator
from math import inf

from rich.console import RenderableType
from rich.text import Text

from logsieve.errors import percent
from logsieve.measures.model_metrics import PAIR_MEASURES
from logsieve.report.text import Tables, more, number, of_all_rows, open_table, plain


def view(tables: Tables, width: int, lines: int) -> Iterator[RenderableType]:
    for part in blend_view(tables, lines // 2):
        yield part
        lines -= 3
    pairs = of_all_rows(tables["diversity_pairs"])
    basis = pairs[-1]["basis"]
    pairs = [row for row in pairs if row["basis"] == basis]
    order = ("blend_over_best", "blend_gain", "disagreement")
    pairs.sort(key=lambda row: [inf if row[key] is None else -round(row[key], 12) for key in order])
    names = [name for name in PAIR_MEASURES if any(row[name] is not None for row in pairs)]
    name_width = min(max(plain(r[k]).cell_len for r in pairs for k in ("model_a", "model_b")), 16)
    names = names[: max((width - 2 * name_width - 2) // 11, 1)]

    table, most = open_table(), max(lines - 3, 4)
    for title in "ab":
        table.add_column(title, no_wrap=True, max_width=name_width)
    shown = {name: PAIR_MEASURES[name] for name in names}
    for info in shown.values():
        table.add_column(info.short or info.title, justify="right", no_wrap=True)
    for row in pairs[:most]:
        cells = (
            percent(row[name])
            if info.is_share and row[name] is not None
            else number(row[name], ".3f")
            for name, info in shown.items()
        )
        table.add_row(plain(row["model_a"]), plain(row["model_b"]), *cells)
    yield table
    yield from more(len(pairs) - most, "diversity_pairs")
    whole = {row["measure"]: row["value"] for row in of_all_rows(tables["diversity"])}
    if "mean_accuracy" in whole:
        yield Text(
            f"On correctness, Kohavi-Wolpert variance is {whole['kohavi_wolpert']:.3f} and "
            f"interrater κ is {number(whole['interrater_kappa'], '.3f')}.",
            "dim",
        )


def blend_view(tables: Tables, lines: int) -> Iterator[RenderableType]:
    if not (rows := tables["blend"].to_pylist()):
        return
    table, most = open_table(), max(lines - 4, 4)
    table.add_column("model", no_wrap=True, max_width=30)
    for title in ("weight", "loss"):
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows[:most]:
        table.add_row(plain(row["model"]), f"{row['weight']:.0%}", number(row["loss"], "#.4g"))
    yield table
    yield from more(len(rows) - most, "blend")
    yield Text()
