from datetime import datetime, timezone

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import chisquare

from logsieve.columns.spec import Column
from logsieve.columns.spelling import Spelling, parse, parse_times
from logsieve.kernels import numpy_loops
from logsieve.kernels.hashing import mixed, stable_hash


def parsed(text, decimal="."):
    found = parse(pa.array([text]), Column("x", "x", "integer", decimal=decimal))
    return Spelling(found.spelling[0]).name, found.values[0] if found.is_number[0] else None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-12", ("INTEGER", -12)),
        ("+7", ("INTEGER", 7)),
        ("1,234,567", ("INTEGER", 1_234_567)),
        ("1700000000000000001", ("INTEGER", 1_700_000_000_000_000_001)),
        ("9999999999999999999", ("CODE", 1e19)),
        ("15304589014772853000", ("CODE", 1.5304589014772853e19)),
        ("00123", ("CODE", 123)),
        ("623049e6", ("CODE", 623049e6)),
        ("656e5413", ("CODE", np.inf)),
        ("1e-05", ("VALUE", 1e-5)),
        ("1.5E10", ("VALUE", 1.5e10)),
        (".5", ("VALUE", 0.5)),
        ("5.", ("VALUE", 5)),
        ("-Infinity", ("VALUE", -np.inf)),
        ("430548_1007", ("WORD", None)),
        ("1.2.3", ("WORD", None)),
        ("12,5", ("WORD", None)),
        ("0x1f", ("WORD", None)),
    ],
)
def test_spellings_of_numbers(text, expected):
    assert parsed(text) == expected


def test_decimal_commas():
    assert parsed("-1.234,5", ",") == ("VALUE", -1234.5)
    assert parsed("1.5", ",") == ("WORD", None)


@pytest.mark.parametrize(
    ("text", "day_first"),
    [
        ("2024-02-29 15:04:05", None),
        ("2024-02-29T15:04:05.000Z", None),
        ("2024-03-01 00:04:05+09:00", None),
        ("2024/2/29 3:04:05 PM", None),
        ("2024年2月29日 15:04:05", None),
        ("29.02.2024 15:04:05", None),
        ("29-Feb-24 15:04:05", None),
        ("February 29, 2024 13:34:05-0130", None),
        ("29/02/2024 15:04:05", True),
        ("2/29/24 15:04:05", False),
    ],
)
def test_spellings_of_one_moment(text, day_first):
    expected = datetime(2024, 2, 29, 15, 4, 5, tzinfo=timezone.utc).timestamp()
    assert parse_times(pa.array([None, text]), day_first)[1] == expected


def test_what_is_no_date():
    texts = ["2023-02-29", "0000-00-00", "2024-13-01", "01/02/2024", "10.1.20", "2024-01-01 25:00"]
    assert np.isnan(parse_times(pa.array(texts), None)).all()


def test_the_mixer_is_splitmix64():
    assert mixed(np.zeros(1, np.uint64))[0] == 0xE220A8397B1DCDAF


def test_a_key_hashes_alike_wherever_it_stands(monkeypatch):
    monkeypatch.setattr(numpy_loops, "_BLOCK", 4)
    keys = pa.array([b"", b"a", b"a\0", None, b"12345678", b"123456789" * 9], pa.large_binary())
    hashes = stable_hash(keys)
    assert [stable_hash(keys[i : i + 1])[0] for i in range(len(keys))] == list(hashes)
    assert list(numpy_loops.stable_hash(keys)) == list(hashes)
    assert len(set(hashes)) == len(keys) - 1


def test_keys_that_differ_only_in_the_middle_spread_evenly():
    urls = [f"https://example.com/item/{i:07}/index.html".encode() for i in range(20_000)]
    shard = stable_hash(pa.array(urls, pa.large_binary())) >> np.uint64(58)
    assert chisquare(np.bincount(shard.astype(int))).pvalue > 0.001
