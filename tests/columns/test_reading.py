"""A server's quick way to a value's level, against the way of a scan."""

from itertools import product

import pyarrow as pa

from logsieve.columns.reading import Reading

TEXTS = ["a", "", " a ", "NA", "?", "7", "007", "7.0", "7,0", "1.10", "True", "t", "é", "1e3"]
INTEGERS = [0, 1, -200, 7, 2**53 + 1, 2**63 - 1]
OPTIONS = [{}, {"missing": ("?", "-200")}, {"blanks": ("", "NA")}, {"is_key": True}]
OPTIONS += [{"is_key": True, "decimal": ","}, {"truths": {"true": "t", "1": "t", "0": "f"}}]


def test_a_plain_level_is_the_one_that_a_scan_reads():
    answered = 0
    for kind, options in product(["text", "number", "boolean", "time"], OPTIONS):
        reading = Reading("x", kind, **options)
        for value in (*TEXTS, *INTEGERS):
            if (level := reading.plain_level(value)) is not None:
                assert reading.levels(pa.array([value] * 20)).by_row()[0].as_py() == level
                answered += 1
    assert answered > 100
    others = [True, 1.0, None, b"a", 2**64, "\ud800"]
    assert [*map(Reading("x", "text").plain_level, others)] == [None] * len(others)
