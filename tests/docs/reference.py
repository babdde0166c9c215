"""Writes the reference pages and the stubs that come from declarations in the code.

Run `python -m tests.docs.reference` after changing an option, a table or a public function.
"""

import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args, get_origin

import pyarrow as pa

import logsieve
from logsieve.cli.arguments import COMMANDS
from logsieve.jobs.tables import KEYS, RUNS
from logsieve.options.fields import flag
from tests.docs.examples import ROOT
from tests.docs.stubs import stubs, unquoted

GENERATED = (
    "<!-- Written by `python -m tests.docs.reference`. Edit the declarations in the code. -->"
)
# The order of the funnel. A job that is not listed comes last.
ORDER = ["discover", "screen", "select", "ablate", "transform fit", "transform apply"]
ORDER += ["transform snapshot", "evaluate", "diversity", "nightly", "diagnose"]
NAMES = [*ORDER, *(name for name in COMMANDS if name not in ORDER)]

OPTIONS_INTRO = """# Options

This page lists every flag, as `logsieve COMMAND --help` does. Each flag is also a key of the
configuration file and a Python keyword: see [Configuration](configuration.md).
"""
TABLES_INTRO = """# Result tables

Each table is a Parquet directory, `OUT/<table>`, that Spark, pandas and DuckDB open as it is. In
Python, `result.features` is a pandas DataFrame and `result.tables["features"]` is an Arrow table.
`nightly` writes `OUT/<table>/date=D`, and `--out table:db.prefix` writes `db.prefix_<table>`.

The table `runs` is written last, so **OUT is complete exactly when `OUT/runs` exists**. Counts are
weighted unless a column says otherwise, and a table that does not apply to a run is empty. Later
releases may add columns and enumerated values, and may reword `why`. The formulas are in
[Feature measures](feature-measures.md) and [Model metrics](model-metrics.md).

Every table starts with these columns.
"""
PYTHON_INTRO = """# Python

Each command is a function of `logsieve`, and each [option](options.md) is a keyword:
`--negative-rate 0.1` is `negative_rate=0.1`. An option that may be repeated takes a list. Editors
and Jupyter complete the keywords, `help(logsieve.screen)` explains them, and mypy refuses a wrong
name or type.

The examples follow `import logsieve`, and read the log that `logsieve demo --log clicks` writes.
A job runs in the active Spark session, or else starts a local one. A pandas, Polars or Arrow table
is copied into Spark, so give a large log as a path.
"""


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


def options_page():
    """An option is listed once, in its group, with the commands that take it in that meaning."""
    groups = {}
    for command in NAMES:
        for title, fields in COMMANDS[command].settings.grouped().items():
            for name, field in fields.items():
                if field.description:
                    rows = groups.setdefault(title.partition(" (")[0].capitalize(), {})
                    rows.setdefault(option_row(name, field), []).append(command)
    parts = [OPTIONS_INTRO]
    for title, rows in groups.items():
        listed = [(*row, "all" if of == NAMES else ", ".join(of)) for row, of in rows.items()]
        parts += [
            f"## {title}\n",
            markdown_table(["Flag", "Meaning", "Default", "Commands"], listed),
        ]
    return "\n".join(parts)


def option_row(name, field):
    types = (field.annotation, *get_args(field.annotation))
    choices = [value for kind in types if get_origin(kind) is Literal for value in get_args(kind)]
    usage = f"{flag(name)} {field.title or '|'.join(choices)}".strip()
    has_default = field.default is not False and field.default not in (None, [])
    return f"`{usage}`", field.description, f"`{field.default}`" if has_default else ""


def tables_page():
    """A table is described under the first job that writes it, and later only by what is added."""
    parts, described = [TABLES_INTRO, fields_table(KEYS)], {}

    def describe(table):
        earlier = described.setdefault(table.name, table)
        if earlier is table:
            intro, fields = f"`{table.name}` has one row per {table.one_row_per}.\n", table.fields
        else:
            intro, fields = (
                f"`{table.name}` also has these columns.\n",
                table.fields[len(earlier.fields) :],
            )
        parts.extend(
            [f"### {table.name}\n" if earlier is table else "", intro, fields_table(fields)]
        )

    parts.append("## Every job\n")
    describe(RUNS)
    for job in NAMES:
        if " " in job or not find_spec(f"logsieve.jobs.{job}.tables"):
            continue
        tables = import_module(f"logsieve.jobs.{job}.tables").TABLES
        names = ", ".join(f"`{table.name}`" for table in tables)
        parts += [f"## The tables of {job}\n", f"`{job}` writes {names}.\n"]
        for table in tables:
            if described.get(table.name) is not table:
                describe(table)
    return "\n".join(filter(None, parts))


def fields_table(fields):
    rows = [
        (
            ", ".join(f"`{name}`" for name in field.names.split()),
            type_name(field.type),
            field.meaning,
        )
        for field in fields
    ]
    return markdown_table(["Column", "Type", "Meaning"], rows)


def type_name(kind):
    if pa.types.is_map(kind):
        return f"map of {type_name(kind.item_type)}"
    if pa.types.is_list(kind):
        return f"list of {type_name(kind.value_type)}"
    return {"int64": "long", "bool": "boolean"}.get(str(kind), str(kind).partition("[")[0])


def python_page():
    """The docstrings of the public functions, and of the classes that they return."""
    parts, transform = [PYTHON_INTRO, "## Jobs\n"], logsieve.transform
    jobs = [name for name in NAMES if " " not in name]
    for name in (*jobs, "load"):
        parts.append(entry(f"logsieve.{name}", getattr(logsieve, name)))
    parts.append("## Transforms\n")
    steps = [name.split()[1] for name in NAMES if name.startswith("transform ")]
    for name in (*steps, "load"):
        parts.append(entry(f"logsieve.transform.{name}", getattr(transform, name)))
    parts.append("## Results\n")
    for kind in (logsieve.Result, logsieve.Decision, logsieve.Chart, logsieve.InputError):
        parts.append(entry(kind.__name__, kind))
        for name, member in vars(kind).items():
            if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                parts.append(entry(f"{kind.__name__}.{name}", member, "####"))
    kinds = [getattr(logsieve, f"{job.capitalize()}Result") for job in jobs]
    rows = [(f"`{kind.__name__}`", ", ".join(map(table_link, tables_of(kind)))) for kind in kinds]
    parts += ["### The tables of each result\n", markdown_table(["Class", "Tables"], rows)]
    return "\n".join(parts)


def tables_of(kind):
    return [name for base in kind.__mro__ for name in inspect.get_annotations(base)]


def table_link(name):
    return f"[`{name}`](tables.md#{name})"


def entry(name, member, level="###"):
    """Options are left to their own page, and a list of attributes becomes a table."""
    text = inspect.getdoc(member).partition("\n\nKeyword Args:")[0]
    text, _, attributes = text.partition("\n\nAttributes:\n")
    text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    parts = [f"{level} {name}\n", f"{text}\n"]
    if inspect.isfunction(member):
        signature = unquoted(inspect.signature(member))
        shown = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        if hasattr(member, "__signature__"):
            options = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
            shown = [*(p for p in shown if p.kind != p.KEYWORD_ONLY), options]
        call = signature.replace(parameters=[p for p in shown if p.name != "self"])
        parts.insert(1, f"`{name.rpartition('.')[2]}{call}`\n")
    if rows := re.findall(r"^ {4}(\w+): (.*)", attributes, re.MULTILINE):
        parts.append(markdown_table(["Attribute", "Meaning"], [(f"`{a}`", b) for a, b in rows]))
    return "\n".join(parts)


def pages():
    written = {"options.md": options_page(), "tables.md": tables_page(), "python.md": python_page()}
    return stubs() | {
        ROOT / "docs" / "reference" / name: f"{text}\n{GENERATED}\n"
        for name, text in written.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
