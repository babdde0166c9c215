"""A run's tables as one HTML page that needs no network.

The decisions are drawn here, so that they show where scripts do not run. The rest is drawn in the
browser, by the scripts in `assets`, from the tables that the page carries.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logsieve.errors import counted, percent, printable, shortened
from logsieve.measures import model_metrics as declared
from logsieve.measures.value import VERDICTS
from logsieve.report.decision import Decision
from logsieve.report.text import (
    Tables,
    by_label,
    dated,
    label_summary,
    of_all_rows,
    run_facts,
    run_of,
)

# The scripts in `assets`. Each may use those before it.
_SCRIPTS = (
    "dom formats data place table figure plots feature_series feature_chart features "
    "redundancy models comparisons diversity selection ablation discovery slices nights "
    "run chart main"
)
# What the scripts need to know of the declarations.
_NAMES = {
    "declared": {name: vars(info) for name, info in declared.ALL.items()},
    "headlines": list(declared.HEADLINES),
    "pairMeasures": list(declared.PAIR_MEASURES),
    "byBasis": list(declared.VOTE_MEASURES),
    "verdicts": VERDICTS,
}
_TITLES = {
    "screen": "Feature screen",
    "select": "Feature selection",
    "ablate": "Feature ablation",
    "diagnose": "Model diagnosis",
    "evaluate": "Model evaluation",
    "diversity": "Ensemble diversity",
    "nightly": "Nightly check",
    "discover": "Feature discovery",
}
# The limit for each table. A notebook gets fewer rows, because each cell stores its own page.
_MOST_ROWS, _MOST_ROWS_IN_NOTEBOOK = 200_000, 10_000
_MOST_FEATURES_WITHOUT_SCRIPTS = 100
_OF_EACH_NIGHT = ("daily", "alerts")
# A long table is cut by the first of these that it has. For pairs, that leaves a whole matrix.
_SUBJECTS = ("feature", "model", "feature_b", "model_b")


@dataclass(frozen=True)
class PackedTable:
    """A table as the page carries it: `kept` of its rows, as gzipped JSON columns in base64."""

    name: str
    rows: int
    kept: int
    text: str


def for_notebook(tables: Tables, decisions: Sequence[Decision]) -> str:
    page = build_page(tables, decisions, {}, in_notebook=True)
    return framed(page, 820, _summaries(tables, decisions))


def framed(page: str, height: int, summaries: Sequence[Mapping[str, Any]] = ()) -> str:
    """Put a page in a frame, which keeps its styles and scripts out of the notebook."""
    template = _templates().get_template("notebook.html")
    return template.render(page=page, height=height, summaries=summaries)


def build_page(
    tables: Tables,
    decisions: Sequence[Decision],
    nights: Mapping[str, Tables],
    in_notebook: bool = False,
    chart: Mapping[str, str | None] | None = None,
) -> str:
    """`nights` holds the tables `daily`, `alerts` and `runs` of each date, oldest first.

    With `chart`, the page shows only the chart of that `name`, for that `segment`.
    """
    most_rows = _MOST_ROWS_IN_NOTEBOOK if in_notebook else _MOST_ROWS
    summaries, script = _summaries(tables, decisions), _script()
    run = summaries[0]["run"]
    decided = [
        {"label": one.label, "tag": one.tag, "subjects": one.subjects[:most_rows]}
        for one in decisions
    ]
    template = _templates().get_template("page.html")
    return template.render(
        title=_TITLES.get(run["command"], "Report"),
        run=run,
        facts=dict.fromkeys(fact for one in summaries for fact in run_facts(one["run"])),
        summaries=summaries,
        tables=packed_tables(_with_nights(tables, nights), most_rows),
        names=_NAMES | {"nights": list(nights), "decisions": decided, "chart": chart},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _summaries(tables: Tables, decisions: Sequence[Decision]) -> list[dict[str, Any]]:
    summaries = []
    for own in by_label(tables).values():
        run = run_of(own)
        features = of_all_rows(own["features"]) if "features" in own else []
        summaries.append(
            {
                "run": run,
                "label": label_summary(run),
                "decisions": [one for one in decisions if one.label == run["label"]],
                "features": [] if "selection" in own else features[:_MOST_FEATURES_WITHOUT_SCRIPTS],
            }
        )
    return summaries


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("logsieve.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        printable=printable,
        shortened=shortened,
        counted=counted,
        percent=percent,
    )
    return templates


@cache
def _script() -> str:
    assets = files("logsieve.report") / "assets"
    parts = ((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())
    return '"use strict";\n' + "\n".join(parts)


def _with_nights(tables: Tables, nights: Mapping[str, Tables]) -> Tables:
    """Replace `daily` and `alerts` by those of every night, with a column for the `date`."""
    joined = dict(tables)
    for name in _OF_EACH_NIGHT:
        if parts := [dated(night[name], date) for date, night in nights.items() if name in night]:
            # A later release may have added columns.
            joined[name] = pa.concat_tables(parts, promote_options="default")
    return joined


def packed_tables(tables: Tables, most_rows: int) -> list[PackedTable]:
    # Where rows must be cut, keep the features with an alert, and then the strongest.
    listed = [tables[name]["feature"] for name in ("alerts", "features") if name in tables]
    first = pa.chunked_array([chunk for names in listed for chunk in names.chunks], pa.string())
    packed = []
    for name, table in tables.items():
        kept = _fitted(table, first.drop_null(), most_rows)
        columns = ",".join(f"[{json.dumps(n)},{_json(kept[n])}]" for n in kept.column_names)
        zipped = gzip.compress(f"[{columns}]".encode(), compresslevel=6, mtime=0)
        packed.append(PackedTable(name, len(table), len(kept), base64.b64encode(zipped).decode()))
    return packed


def _fitted(table: pa.Table, first: pa.ChunkedArray, most_rows: int) -> pa.Table:
    """Cut a table to size. Segments' rows go first, and a feature or a model goes as a whole."""
    if len(table) <= most_rows:
        return table
    subjects = [name for name in _SUBJECTS if name in table.column_names]
    subject = table[subjects[0]] if subjects else table["segment"]
    order = pa.chunked_array(first.chunks + subject.drop_null().chunks, pa.string()).unique()
    place = pc.index_in(subject, order).fill_null(-1).to_numpy() + 1
    turn = place + (len(order) + 1) * table["segment"].is_valid().to_numpy()
    return table.filter(np.cumsum(np.bincount(turn))[turn] <= most_rows)


def _json(column: pa.ChunkedArray) -> str:
    values = column.to_pylist()
    if pa.types.is_map(column.type):
        values = [dict(value) if value else None for value in values]
    text = json.dumps(values, separators=(",", ":"), default=str)
    if pa.types.is_floating(column.type):
        # JSON has no word for infinity, but a browser reads this number as it.
        return text.replace("Infinity", "1e999").replace("NaN", "null")
    return text
