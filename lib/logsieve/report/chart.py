"""One chart of the report by itself, for a notebook. The page's own scripts draw it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from logsieve.errors import InputError, listing, suggestion
from logsieve.report.page import build_page, framed
from logsieve.report.text import Tables, by_label

ChartName = Literal[
    "selection", "lifts", "slices", "differences", "ranking", "rates", "redundancy",
    "roc", "precision-recall", "calibration", "diversity", "discovered",
]  # fmt: skip
# The table that each chart draws. The first chart that a run has is its default.
_TABLES: dict[ChartName, str] = {
    "discovered": "discovered",
    "selection": "selection",
    "lifts": "ablation",
    "slices": "slices",
    "ranking": "features",
    "rates": "feature_rates",
    "redundancy": "feature_pairs",
    "differences": "comparisons",
    "roc": "curves",
    "precision-recall": "curves",
    "calibration": "calibration",
    "diversity": "diversity_pairs",
}


@dataclass(frozen=True)
class Chart:
    """A chart that shows itself in a notebook. Its buttons save it as PNG, SVG or CSV."""

    name: ChartName
    # A whole page, which needs no network.
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the chart as an HTML file."""
        Path(path).write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        return framed(self.html, height=610)


def chart_of(
    tables: Tables,
    name: ChartName | None,
    feature: str | None,
    label: str | None,
    segment: str | None,
) -> Chart:
    label = _among(label, tables["runs"]["label"], "label")
    own = dict(by_label(tables)[label])
    if not (offered := [chart for chart, table in _TABLES.items() if own.get(table)]):
        raise InputError("This result has nothing to draw.")
    name = name or (offered[0] if feature is None else "rates")
    _among(name, pa.array(offered), "chart")
    if segment is not None:
        _among(segment, own[_TABLES[name]]["segment"], "segment")
    if name == "rates":
        # With its rows alone, even the weakest of very many features fits in the page.
        listed = "features" if "features" in own else "discovered"
        feature = _among(feature, own[listed]["feature"], "feature")
        own |= {
            key: own[key].filter(pc.field("feature") == feature)
            for key in (listed, "feature_rates")
        }
    elif feature is not None:
        raise InputError(f"Only the chart 'rates' is of one feature, and {name!r} is not.")
    chart = {"name": name, "segment": segment}
    return Chart(name, build_page(own, [], {}, in_notebook=True, chart=chart))


def _among(wanted: str | None, column: pa.Array, noun: str) -> str:
    """Return the wanted value of a column, or by default its first."""
    known: list[str] = column.drop_null().unique().to_pylist()
    if wanted is None or wanted in known:
        return known[0] if wanted is None else wanted
    hint = suggestion(str(wanted), known) or f" It has {listing(known, 12) or 'none'}."
    raise InputError(f"This result has no {noun} {wanted!r}.{hint}")
