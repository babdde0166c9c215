"""A run's tables as one HTML page that needs no network.

The decisions are written here, so that they show where scripts do not run. The rest is drawn in the
browser, by the scripts in `assets`, from the tables that the page carries.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logsieve.errors import counted, percent, printable, shortened
from logsieve.measures.value import VERDICTS
from logsieve.report.page.decisions import decisions
from logsieve.report.page.packing import packed_tables, with_nights
from logsieve.report.text import HEADLINES, Tables, by_label, label_summary, of_all_rows

# In the order in which each needs the others.
_SCRIPTS = (
    "dom formats data table figure plots feature_series feature_chart features redundancy models "
    "comparisons diversity selection nights run main"
)
_TITLES = {
    "screen": "Feature screen",
    "select": "Feature selection",
    "evaluate": "Model evaluation",
    "diversity": "Ensemble diversity",
    "nightly": "Nightly check",
}
# Of each table. A notebook stores the page anew with every cell that shows it.
_MOST_ROWS, _MOST_ROWS_IN_NOTEBOOK = 200_000, 10_000
_MOST_FEATURES_WITHOUT_SCRIPTS = 100


def build_page(tables: Tables, nights: Mapping[str, Tables] | None = None) -> str:
    """`nights` holds the tables `daily`, `alerts` and `runs` of each date, oldest first."""
    return _page(tables, nights or {}, _summaries(tables), _MOST_ROWS)


def for_notebook(tables: Tables) -> str:
    """The page in a frame, which keeps its styles and scripts apart from the notebook's."""
    summaries = _summaries(tables)
    page = _page(tables, {}, summaries, _MOST_ROWS_IN_NOTEBOOK)
    return _templates().get_template("notebook.html").render(page=page, summaries=summaries)


def _page(
    tables: Tables, nights: Mapping[str, Tables], summaries: list[dict[str, Any]], most_rows: int
) -> str:
    run, script = summaries[0]["run"], _script()
    template = _templates().get_template("page.html")
    return template.render(
        title=_TITLES.get(run["command"], "Report"),
        run=run,
        summaries=summaries,
        tables=packed_tables(with_nights(tables, nights), most_rows),
        names={"metrics": list(HEADLINES.items()), "verdicts": VERDICTS, "nights": list(nights)},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _summaries(tables: Tables) -> list[dict[str, Any]]:
    summaries = []
    for own in by_label(tables):
        [run] = own["runs"].to_pylist()
        features = of_all_rows(own["features"]) if "features" in own else []
        summaries.append(
            {
                "run": run,
                "label": label_summary(run),
                "decisions": decisions(own, run, features),
                "features": features[:_MOST_FEATURES_WITHOUT_SCRIPTS],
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
        printable=printable, shortened=shortened, counted=counted, percent=percent
    )
    return templates


@cache
def _script() -> str:
    assets = files("logsieve.report") / "assets"
    parts = ((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())
    return '"use strict";\n' + "\n".join(parts)
