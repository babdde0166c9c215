"""Samples of what logsieve 0.1.0 stored, and the functions that wrote them with that release.

Every later release must read these files, so they are never written again. To cover something
new, add a sample beside them. All the data is synthetic.

`format-1/days/<name>` holds one stored day (`states`), the next day's rows (`log`), and the values
that the release computed for the window of both days (`expected.json`). `format-1/results/<job>`
holds the result tables of a job (`out`) and their values.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import logsieve
from tests import sparkless
from tests.jobs.nightly import warehouse
from tests.jobs.nightly.warehouse import clicks, day, with_column

FOLDER = Path(__file__).parent / "format-1"
# The options of each stored day. Only "text" needs Spark, which reads its CSV file.
DAYS = {
    "text": {"label": "click", "features": "site,ad,price,age,mixed", "lists": "site=1"},
    "weighted": {
        "label": "click",
        "features": "site,ad,price,vector,bag",
        "weight": "weight",
        "negative_rate": 0.5,
        "baseline": "old",
        "score": "old,new",
        "unit": "user",
        "group": "slot",
        "at": 3,
        "cross": "site,ad",
        "cap": "ad=5",
        "kept_levels": 8,
        "shards": 2,
    },
    "classes": {"label": "kind", "features": "site,price", "score": "guess,other_guess"},
    "continuous": {
        "label": "price",
        "features": "site,age,vector",
        "score": "old,new",
        "segment_by": "is_top",
    },
    "merged": {"impressions": "shown", "clicks": "click", "features": "site,price"},
}
# What the release after 0.1.0 stored, in `format-2`.
DAYS["labels"] = {
    "label": "click,is_top",
    "features": "site,bag",
    "score": "old,new",
    "segment_by": "kind",
}
_COMPARED_TABLES = ("features", "moments", "contingency", "metrics", "comparisons", "diversity")
# These columns hold a run's id or sentences, which may change from release to release.
_NOT_COMPARED = ("run_id", "why", "reason", "undefined")


def day_folder(name):
    return FOLDER.with_name("format-2" if name == "labels" else "format-1") / "days" / name


def next_night(name, out):
    """Run the night after the stored day, and return the result for the window of both days."""
    sample, options = day_folder(name), DAYS[name] | {"sample_rows": 0}
    shutil.copytree(sample / "states", out / "_states")
    [log] = sample.glob("log.*")
    return _night(log, day(1), out, options)


def both_nights(name, out):
    """Like `next_night`, but today's code stores the first day too."""
    [log] = day_folder(name).glob("log.*")
    options = DAYS[name] | {"sample_rows": 0}
    out.mkdir()
    _write_log(0, out / log.name, 120 if log.is_relative_to(FOLDER) else 450)
    _night(out / log.name, day(0), out, options)
    return _night(log, day(1), out, options | {"moved": True})


def values(tables, names):
    """Return the named tables as JSON would hold them: a list of column names, and the rows."""
    found = {}
    for name in names:
        columns = [column for column in tables[name].column_names if column not in _NOT_COMPARED]
        rows = [list(row.values()) for row in tables[name].select(columns).to_pylist()]
        found[name] = {"columns": columns, "rows": rows}
    return json.loads(json.dumps(found, default=str))


def _night(log, date, out, options):
    options = {"label": None, "buckets": 3} | options
    if log.suffix == ".csv":
        return logsieve.nightly(log, date=date, date_column="dt", out=out, **options)
    return warehouse.nightly({date: pq.read_table(log)}, out, **options)


def _rows(number, size=450):
    table, rng = clicks(number, size), np.random.default_rng(number)
    size, kinds = len(table), np.array(["buy", "skip", "view"])
    kind = rng.integers(0, 3, size)
    bags = [[(site[:2], float(len(site)))] for site in table["site"].to_pylist()]
    added = {
        "weight": rng.integers(1, 5, size) / 2,
        "shown": rng.integers(1, 5, size),
        "is_top": table["slot"].to_numpy() == 0,
        "mixed": rng.choice(["1", "2.5", "", "many", "few"], size),
        "kind": kinds[kind],
        "guess": kinds[(kind + (rng.random(size) < 0.3)) % 3],
        "other_guess": kinds[(kind + (rng.random(size) < 0.5)) % 3],
        "vector": rng.normal(size=(size, 2)).round(1).tolist(),
        "bag": pa.array(bags, pa.map_(pa.string(), pa.float64())),
    }
    for name, column in added.items():
        table = with_column(table, name, column)
    return table


def _write_log(number, path, size=450):
    if path.suffix == ".csv":
        table = _rows(number, size).select(["click", "site", "ad", "price", "age", "mixed"])
        pyarrow.csv.write_csv(with_column(table, "dt", [day(number)] * len(table)), path)
    else:
        pq.write_table(_rows(number, size), path, compression="zstd")


def _write_expected(folder, tables, names):
    text = json.dumps(values(tables, names), separators=(",", ":"))
    (folder / "expected.json").write_text(text.replace("],[", "],\n[") + "\n")


def write_day(name):
    sample, log = day_folder(name), "log.csv" if name == "text" else "log.parquet"
    sample.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        _write_log(0, scratch / log)
        _night(scratch / log, day(0), scratch / "first", DAYS[name])
        checksums = shutil.ignore_patterns("*.crc")
        shutil.copytree(scratch / "first" / "_states", sample / "states", ignore=checksums)
        _write_log(1, sample / log)
        tables = next_night(name, scratch / "second").tables
    _write_expected(sample, tables, [table for table in _COMPARED_TABLES if table in tables])


def write_results():
    options = {"label": "click", "buckets": 3}
    few_scores = {name: _rows(0)[name].to_numpy().round(1) for name in ("old", "new", "click")}
    results = {
        "screen": sparkless.screen(_rows(0), features="site,price,age", **options),
        "evaluate": sparkless.evaluate(few_scores, score="old,new", baseline="old", **options),
    }
    for job, result in results.items():
        result.write(FOLDER / "results" / job / "out")
        _write_expected(FOLDER / "results" / job, result.tables, list(result.tables))
