"""Holds the compiled loops to their numpy twins, on values that are hard for either."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import logsieve.kernels
from logsieve.kernels import KERNEL, loops, numpy_loops

ROOT = Path(__file__).parents[2]
HARD_FLOATS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308]
HARD_INTEGERS = [-(2**63), 2**63 - 1, 2**53, 2**53 + 1, -1, 0]
COUNTS = [0, 1, 2, 9, 255, 256, 257, 3_000, 9_000, 40_000]
cases = given(st.integers(0, 2**32), st.sampled_from(COUNTS))
many = settings(max_examples=100)

pytestmark = pytest.mark.skipif(KERNEL != "compiled", reason="the kernel was not compiled")


def floats(rng, count):
    scale = rng.choice([1, 1e-9, 1e9])
    values = rng.choice([0, 1e12]) + scale * rng.standard_normal(count)
    values = values.round(1) if rng.random() < 0.3 else values
    is_hard = rng.random(count) < rng.choice([0, 0.1, 1])
    return np.where(is_hard, rng.choice(HARD_FLOATS, count), values)


def integers(rng, count):
    values = rng.integers(-3, rng.choice([3, 70_000, 2**62]), count) << rng.choice([0, 0, 32])
    return np.where(rng.random(count) < 0.1, rng.choice(HARD_INTEGERS, count), values)


def keys_of(rng, count):
    """A slice of an array, with rubbish under its nulls."""
    start, values = rng.integers(0, 11), integers(rng, count + 12)
    keys = pa.array(values)
    if rng.random() < 0.5:
        sizes = rng.choice([0, 1, 7, 8, 9, 16, 17, 40], 2)
        texts = [(b"\0%d" % value * 20)[: sizes[value % 2]] for value in values.tolist()]
        keys = pa.array(texts, pa.large_binary())
    validity = pa.array(rng.random(len(keys)) >= rng.choice([0, 0.3, 1])).buffers()[1]
    keys = pa.Array.from_buffers(keys.type, len(keys), [validity, *keys.buffers()[1:]])
    return keys.slice(start, count)


def some_of(rng, count):
    """Positions in any order, in an array that is not contiguous."""
    return rng.integers(0, max(count, 1), 2 * count)[::2]


def assert_identical(found, expected):
    assert (found is None) == (expected is None)
    if found is not None:
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found, expected)


@many
@cases
def test_sums_by_group(seed, count):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 50, count).astype(rng.choice(["i1", "u2", "i4", "i8"]))
    values = floats(rng, count) if rng.random() < 0.8 else rng.random(count) < 0.5
    arguments = group, values, rng.choice([0, 50, 60])
    assert_identical(loops.sum_by(*arguments), numpy_loops.sum_by(*arguments))


@many
@cases
def test_tables(seed, count):
    rng = np.random.default_rng(seed)
    row = rng.integers(0, rng.choice([1, 5, 2_000, 60_000, 2**31 - 1]), count)
    label = rng.integers(0, rng.choice([1, 2, 1_000]), count).astype(np.int16)
    at = some_of(rng, count) if rng.random() < 0.5 else None
    if at is not None and rng.random() < 0.3:
        row = np.append(row, -1)  # It is never read.
    folds = [None, rng.integers(-3, 30, count) + 10**15, rng.choice(HARD_INTEGERS, count)]
    sums = {"r": floats(rng, count), "events": rng.integers(-1, 3, count).astype(float)}
    sums = {name: floats(rng, count) for name in ("h", "rr", "hz")[: rng.integers(4)]} | sums
    kept = dict([*sums.items()][: rng.choice([0, len(sums) - 1, len(sums)])])
    fold = folds[rng.integers(3)]
    if (arrangement := rng.integers(4)) == 0:  # As the cells of a state are.
        order = np.lexsort([key for key in (fold, label, row[:count]) if key is not None])
        row, at, label, fold = row[order], None, label[order], None if fold is None else fold[order]
    elif arrangement == 1 and fold is not None:  # As the days of a window are.
        fold = np.sort(fold)
    arguments = row, at, label, fold, kept
    found, expected = loops.tabulate(*arguments), numpy_loops.tabulate(*arguments)
    for field in (0, 1, 3):
        assert_identical(found[field], expected[field])
    assert list(found[2]) == list(expected[2])
    for name, totals in expected[2].items():
        assert_identical(found[2][name], totals)


@many
@cases
def test_groups(seed, count):
    rng = np.random.default_rng(seed)
    groups = rng.choice([1, 2, 300])
    group = rng.integers(0, groups, count)
    for found, expected in zip(
        loops.grouped(group, groups), numpy_loops.grouped(group, groups), strict=True
    ):
        assert_identical(found, expected)


@many
@cases
def test_stirred_hashes(seed, count):
    rng = np.random.default_rng(seed)
    values, found = rng.integers(0, 2**64, (2, count), np.uint64)
    expected, at = found.copy(), some_of(rng, count) if rng.random() < 0.5 else None
    loops.stir(found, values, at)
    numpy_loops.stir(expected, values, at)
    assert_identical(found, expected)


def folded_cells(rng, count):
    """Return the rows, labels, folds and weights of some cells, and the number of folds."""
    folds = rng.choice([1, 5, 64, 200])
    row, label, fold = (rng.integers(0, n, count) for n in (rng.choice([3, 5_000]), 3, folds))
    row, label, sums, fold = numpy_loops.tabulate(row, None, label, fold, {})
    return row, label, fold, sums["events"] * rng.choice([1, 1, 0.25]), folds


@many
@cases
def test_held_out_log_ratios(seed, count):
    rng = np.random.default_rng(seed)
    *cells, folds = folded_cells(rng, count)
    priors = rng.random((folds, 3)) * (rng.random((folds, 3)) < 0.9)
    arguments = *cells, priors, rng.random() < 0.5, 4.0 ** np.arange(7)
    found, expected = (m.held_out_log_ratios(*arguments) for m in (loops, numpy_loops))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@many
@cases
def test_held_out_steps(seed, count):
    rng = np.random.default_rng(seed)
    row, _, fold, weight, folds = folded_cells(rng, count)
    h = weight * rng.random(len(row)) * (rng.random(len(row)) < 0.9)
    sums = {"r": h * rng.standard_normal(len(row)), "h": h}
    sums |= {"hz": h * rng.standard_normal(len(row))} if rng.random() < 0.5 else {}
    means, *trend = rng.standard_normal((3, folds))
    trend, shrinkages = tuple(trend) if seed % 2 else None, 4.0 ** np.arange(rng.choice([0, 8]))
    arguments = row, fold, sums, means, trend, shrinkages, 64.0
    found, expected = (m.held_out_steps(*arguments) for m in (loops, numpy_loops))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-9, atol=1e-9, err_msg=name)


@many
@cases
def test_training_sums(seed, count):
    rng = np.random.default_rng(seed)
    starts = rng.random(count) < rng.choice([0, 0.01, 0.5, 1])
    starts[:1] = True
    fold = rng.integers(0, rng.choice([1, 5, 1_000]), count) if rng.random() < 0.7 else None
    # Whole numbers add up alike in any order.
    arguments = starts, fold, rng.integers(-9, 99, count).astype(float), rng.random() < 0.5
    assert_identical(loops.training_sums(*arguments), numpy_loops.training_sums(*arguments))


@many
@cases
def test_log_ratios(seed, count):
    rng, scale = np.random.default_rng(seed), 10.0 ** [0, 0, 11, -17, 200, -200][seed % 6]
    above, below = scale * rng.integers(0, rng.choice([2, 10**6]), (2, count))
    arguments = (
        rng.choice([1, 1, 0.5, 7, 127, 128], count),
        above,
        below,
        scale * 4.0 ** np.arange(7),
    )
    found, expected = loops.log_ratios(*arguments), numpy_loops.log_ratios(*arguments)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@many
@cases
def test_bins(seed, count):
    rng = np.random.default_rng(seed)
    values = (floats if rng.random() < 0.6 else integers)(rng, count)
    at = some_of(rng, count) if rng.random() < 0.5 else None
    shift = rng.choice([numpy_loops.EXACT, 0, 20, 44, 52, 63])

    def bounds(module):
        bins, lower, upper = module.bin_numbers(values, at, shift)
        assert np.count_nonzero(lower <= upper) == len(np.unique(bins[bins < len(lower)]))
        return [bins == len(lower), *(np.append(end, 0).take(bins) for end in (lower, upper))]

    for found, expected in zip(bounds(loops), bounds(numpy_loops), strict=True):
        assert_identical(found, expected)


@many
@cases
def test_moments(seed, count):
    rng = np.random.default_rng(seed)
    values, at = floats(rng, count), some_of(rng, count)
    values[np.abs(values) == 1.7e308] = 1e100
    events, weight, y = (
        own if rng.random() < 0.5 else None
        for own in (rng.random(count), rng.lognormal(0, 4, count), 1e3 + rng.random(count))
    )
    arguments = values, at, events, weight, y
    found, expected = loops.centred_sums(*arguments), numpy_loops.centred_sums(*arguments)
    if expected is None:
        assert found is None
        return
    # A mean is only as exact as the distances that it averages.
    _, total, _, mean, m2_x, _, m2_y, _ = expected
    noise_x, noise_y = total * (1e-14 * mean) ** 2, total * 1e-20
    spread = np.sqrt(m2_x / total)
    cross = np.sqrt((m2_x + 1e20 * noise_x) * (m2_y + 1e20 * noise_y))
    slack = [0, 0, 0, 1e-11 * spread, noise_x, 0, noise_y, 1e-11 * cross]
    for one, other, allowed in zip(found, expected, slack, strict=True):
        assert one == pytest.approx(other, rel=1e-11, abs=allowed + 1e-300)


def test_squares_that_overflow_are_infinite_in_both():
    arguments = np.array([1e200, -1e200, 3e200]), np.arange(3), None, None, None
    assert loops.centred_sums(*arguments)[4] == numpy_loops.centred_sums(*arguments)[4] == np.inf


@many
@cases
def test_hashes(seed, count):
    keys = keys_of(np.random.default_rng(seed), count)
    assert_identical(loops.stable_hash(keys), numpy_loops.stable_hash(keys))


@many
@cases
def test_distinct_keys(seed, count):
    keys = keys_of(np.random.default_rng(seed), count)
    expected = list(dict.fromkeys(keys.drop_null().to_pylist()))
    with mock.patch.object(numpy_loops, "_MOST_AT_ONCE", 0):
        in_pieces = numpy_loops.distinct(keys)
    for found, codes in (loops.distinct(keys), numpy_loops.distinct(keys), in_pieces):
        assert found.to_pylist() == expected
        assert pa.concat_arrays([found, pa.nulls(1, keys.type)]).take(codes) == keys


def test_long_keys_with_one_hash_stay_apart():
    salt = int(numpy_loops.GOLDEN) * 8  # A hash is a sum over words, so two salted words can swap.
    words = np.array([1, 2, (2 - salt) % 2**64, (1 + salt) % 2**64], "<u8").reshape(2, 2)
    keys = pa.array([pair.tobytes() for pair in words], pa.large_binary())
    assert len(set(loops.stable_hash(keys))) == 1
    assert loops.distinct(keys)[1].tolist() == [0, 1]


@pytest.mark.parametrize("wrong", [-1, 3])
def test_an_index_out_of_range_is_an_error(wrong):
    values, at, zeros = np.zeros(3), np.array([0, wrong]), np.zeros(2, int)
    with pytest.raises(IndexError):
        loops.bin_numbers(values, at, 0)
    with pytest.raises(IndexError):
        loops.centred_sums(values, at, None, None, None)
    with pytest.raises(IndexError):
        loops.tabulate(np.zeros(3, int), at, zeros, None, {})
    for groups in (2, 3):
        with pytest.raises(IndexError):
            loops.grouped(at, groups)
    with pytest.raises(IndexError):
        loops.stir(np.zeros(2, np.uint64), np.zeros(3, np.uint64), at)
    for label, fold in ((at, zeros), (zeros, at)):
        with pytest.raises(IndexError):
            loops.held_out_log_ratios(zeros, label, fold, zeros, np.ones((3, 3)), True, [1.0])
    with pytest.raises(IndexError):
        loops.held_out_steps(zeros, at, {"r": zeros, "h": zeros}, values, None, [1.0], 1.0)
    with pytest.raises(ValueError, match="negative"):
        loops.tabulate(zeros - 1, None, zeros, None, {})
    with pytest.raises(ValueError, match="length"):
        loops.tabulate(zeros, None, zeros, None, {"weight": values})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it preloads gcc's sanitizer")
def test_the_same_under_sanitizers(tmp_path):
    """Build a copy that stops at any read or write out of bounds, or undefined behaviour."""
    shutil.copy(ROOT / "setup.py", tmp_path)
    package = tmp_path / "lib" / "logsieve"
    source = Path(logsieve.kernels.__file__).parent
    shutil.copytree(source, package / "kernels", ignore=shutil.ignore_patterns("*.so"))
    (package / "__init__.py").touch()
    script = tmp_path / "setup.py"
    script.write_text(script.read_text().replace('"-O3"', '"-O0"'))
    checks = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    build = [sys.executable, "setup.py", "build_ext", "--build-lib", "lib"]
    subprocess.run(build, cwd=tmp_path, env=os.environ | {"CFLAGS": checks}, check=True)

    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    environment = {
        "PYTHONPATH": str(tmp_path / "lib"),
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "CI": "1",  # So that a copy that does not load fails the tests, and does not skip them.
    }
    tests = [sys.executable, "-m", "pytest", "--quiet", "--capture=no", "-m", "not slow", __file__]
    subprocess.run(tests, env=os.environ | environment, check=True)


@many
@given(st.integers(0, 2**32), st.sampled_from(COUNTS[1:7]))
def test_sums_of_ranges_are_exact_and_fade_alike(seed, count):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(count) < 0.5, floats(rng, count), integers(rng, count) % 2**33 - 9)
    values[~(np.abs(values) < 1e290)] = 1e289
    low, high = np.sort(rng.integers(0, count + 1, (2, 60)), axis=0)
    if seed % 2:  # The window slides.
        low, high = np.sort(low), np.sort(high)
    found = loops.range_sums(values, low, high)
    np.testing.assert_array_equal(found, numpy_loops.range_sums(values, low, high))
    exact = [math.fsum(values[start:stop]) for start, stop in zip(low, high, strict=True)]
    np.testing.assert_allclose(found, exact, 1e-15)

    key, period = np.sort(rng.integers(0, 3, count)).astype(np.uint64), rng.integers(1, 30, count)
    given = key, period.cumsum(), values, np.minimum(high, count - 1)
    np.testing.assert_array_equal(loops.faded(*given), numpy_loops.faded(*given))
