"""The page's figures follow from its own rows by its own formula, and are what a screen gives."""

import re
from math import log

from pytest import approx

from tests.docs.examples import ROOT
from tests.sparkless import feature, screen

PAGE = (ROOT / "docs" / "reference" / "gain-by-hand.md").read_text("utf-8")


def test_gain_by_hand():
    ids, sites, clicks = zip(*re.findall(r"\| (r\d) \| (\w+) \| (\d) \|", PAGE), strict=True)
    rows = list(zip(sites, clicks, strict=True))

    def chance(row, m):
        return (rows.count(row) - 1 + m * 4 / 9) / (sites.count(row[0]) - 1 + m)

    steps = re.findall(r"\| (\d) \| (\d) \| (\d) \| (0\.\d+) \| ([\d.]+) \|", PAGE)
    assert steps == [
        (str(rows.count(row)), str(rows.count(row) - 1), "4", f"{q:.3f}", f"{-log(q):.3f}")
        for row in dict.fromkeys(rows)
        for q in [chance(row, 4)]
    ]
    start = -10 * log(4 / 9)
    loss, shrunk = (-sum(log(chance(row, m)) for row in rows) for m in (4, 16))
    result = screen({"request_id": ids, "site": sites, "y": [*map(int, clicks)]})
    site, request = feature(result, "site"), feature(result, "request_id")
    assert re.findall(r"\*\*([\d.%]+)\*\*", PAGE) == [
        *(f"{nats:.3f}" for nats in (start, loss, start - loss)),
        *(f"{share:.1%}" for share in (site["gain"], 1 - shrunk / start, site["mi"] / log(2))),
    ]
    assert (site["gain"], site["verdict"]) == (approx(1 - loss / start), "noise")
    assert (request["gain"], request["mi"]) == approx((0, log(2)))
