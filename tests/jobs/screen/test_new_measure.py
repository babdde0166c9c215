"""A new measure takes one file. This adds two to a copy of the package, and runs that copy."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logsieve

ROOT = Path(__file__).parents[3]
OF_A_HISTOGRAM = '''
@measure("histogram")
def spread(x: Distribution) -> Measure:
    """The greatest value minus the least."""
    return float(x.finite.upper[-1] - x.finite.lower[0])
'''
SCREEN = """
import json
from logsieve.jobs.screen.tables import FEATURES
from tests import sparkless

columns = {
    "site": list("aaaabbcc"),
    "size": [1.5, 1.5, 1.5, 1.5, 4.0, 4.0, 4.0, 4.0],
    "empty": [float("nan")] * 8,
    "y": [1, 0, 0, 0, 1, 1, 1, 0],
}
rows = sparkless.rows(sparkless.screen(columns, parts=2, shards=3), "features")
print(json.dumps([rows, {field.names: field.meaning for field in FEATURES.fields}]))
"""


def test_the_manuals_example_and_a_histogram_measure_become_columns(tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text()
    example = re.search(r"## Add a measure.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    shutil.copytree(Path(logsieve.__file__).parent, tmp_path / "logsieve")
    with (tmp_path / "logsieve/jobs/screen/measures/definitions.py").open("a") as file:
        file.write(example + OF_A_HISTOGRAM)

    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    printed = subprocess.check_output([sys.executable, "-c", SCREEN], env=environment)

    rows, meanings = json.loads(printed)
    site, size, empty = (
        next(row for row in rows if row["feature"] == name) for name in ("site", "size", "empty")
    )
    # The levels a, b and c have the impurities 3/8, 0 and 1/2.
    assert site["gini"] == pytest.approx(4 / 8 * 3 / 8 + 2 / 8 * 1 / 2)
    assert size["gini"] == pytest.approx(3 / 8)
    assert size["spread"] == 2.5
    assert (site["spread"], site["undefined"]["spread"]) == (None, "categorical")
    assert (empty["spread"], empty["undefined"]["spread"]) == (None, "no_rows")
    assert meanings["spread"] == "The greatest value minus the least."
