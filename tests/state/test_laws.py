"""The merge laws, for the state of a whole screen and so for every state inside it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logsieve.columns.spec import Column
from logsieve.state.codec import Storable, decode, encode
from logsieve.state.entries import Roles
from logsieve.state.levels import Levels
from logsieve.state.moments import Moments
from logsieve.state.ranges import Ranges
from logsieve.state.screen import Feature, ScreenState


def column(name, kind, **rest):
    return Column(name, name, kind, **rest)


FEATURES = [
    Feature(column("real", "float"), True, False),
    Feature(column("zoned", "float"), True, False, cuts=(0.0, 1.0)),
    Feature(column("whole", "integer"), True, True),
    Feature(column("word", "text"), False, True),
    Feature(column("spelled", "integer", spelled=True), True, True),
]
ROLES = {
    "binary": Roles(column("clicks", "integer")),
    "classes": Roles(column("word", "text"), weight=column("weight", "float")),
    "continuous": Roles(column("amount", "float"), label_bins=4),
    "weighted": Roles(column("amount", "float"), weight=column("weight", "float"), label_bins=4),
    "merged": Roles(column("clicks", "integer"), column("shown", "integer")),
}


def chunk(seed, rows):
    rng = np.random.default_rng(seed)

    def holed(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    real = rng.normal(size=rows) * 10.0 ** rng.integers(-2, 3)
    return pa.table(
        {
            "real": holed(np.where(rng.random(rows) < 0.05, np.inf, real)),
            "zoned": holed(real),
            "whole": holed(rng.integers(-50, 50, rows) * 7 ** rng.integers(0, 18)),
            "word": holed(rng.choice(["", "a", "b", "点击", "a long level's name"], rows)),
            "spelled": holed(rng.choice(["1", "2", "-7", "2.5", "007", "n"], rows)),
            "clicks": holed(rng.integers(0, 2, rows)),
            "shown": holed(rng.integers(1, 4, rows)),
            "amount": holed(rng.normal(5, 3, rows)),
            "weight": holed(rng.exponential(size=rows)),
        }
    )


chunks = st.builds(chunk, st.integers(0, 10_000), st.integers(0, 40))


@pytest.fixture(autouse=True, scope="module")
def few_bins():
    """So that small chunks already force the histograms to coarsen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logsieve.state.numbers.FEATURE_BINS", 12)
        yield


def meaning(state):
    """What a state says, without the choices that are free: its origins and its levels' order."""
    if isinstance(state, Levels):
        state = state.take(pa.compute.sort_indices(state.keys).to_numpy().astype(int))
    if isinstance(state, Moments):
        x, y = state.origin_x + state.mean_x, state.origin_y + state.mean_y
        state = replace(state, origin_x=x, origin_y=y, mean_x=0 * x, mean_y=0 * y)
    if isinstance(state, Storable):
        return meaning(vars(state))
    if isinstance(state, dict):
        return {key: meaning(value) for key, value in state.items()}
    if isinstance(state, np.ndarray | pa.Array):
        return state.tolist()
    return [meaning(item) for item in state] if isinstance(state, list) else state


def assert_close(left, right):
    if isinstance(left, dict):
        for key in left.keys() | right.keys():
            if key in left and key in right:
                assert_close(left[key], right[key])
            else:  # A sum that is left out is zero.
                assert not any(left.get(key) or right.get(key) or [])
    elif isinstance(left, list):
        for pair in zip(left, right, strict=True):
            assert_close(*pair)
    else:
        assert left == right or left == pytest.approx(right, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("roles", ROLES.values(), ids=ROLES)
@given(chunks, chunks, chunks)
def test_any_order_of_merges_gives_the_state_of_all_rows(roles, first, second, third):
    state_of = partial(ScreenState.of, roles=roles, features=FEATURES)
    merge = ScreenState.merge
    a, b, c, empty = map(state_of, (first, second, third, first.slice(0, 0)))
    whole = meaning(state_of(pa.concat_tables([first, second, third])))
    for merged in (
        merge([merge([a, b]), c]),
        merge([a, merge([b, c])]),
        merge([c, empty, b, a]),
        merge([decode(encode(state)) for state in (a, b, c)]),
    ):
        assert_close(meaning(merged), whole)


@given(chunks, chunks, st.integers(1, 7))
def test_shards_part_the_levels_the_same_way_in_every_task(first, second, shards):
    a, b = (ScreenState.of(rows, ROLES["binary"], FEATURES) for rows in (first, second))
    whole = ScreenState.merge([a, b])
    reduced = [
        ScreenState.merge(pair) for pair in zip(a.split(shards), b.split(shards), strict=True)
    ]
    for name, levels in whole.levels.items():
        shares = [shard.levels[name] for shard in reduced]
        assert sum(len(share.keys) for share in shares) == len(levels.keys)
        assert_close(meaning(Levels.merge(shares)), meaning(levels))
    assert sorted(name for shard in reduced for name in shard.numbers) == sorted(whole.numbers)


@given(
    st.lists(st.floats(allow_nan=False), max_size=80).map(np.array)
    | st.lists(st.integers(-(2**63), 2**63 - 1), max_size=80).map(lambda v: np.array(v, np.int64)),
    st.integers(2, 20),
)
def test_bins_are_ordered_bounded_and_exact_while_they_can_be(values, limit):
    ranges, bins = Ranges.of(values, limit)
    assert len(ranges) <= limit
    assert (ranges.upper[:-1] < ranges.lower[1:]).all()
    assert ((ranges.lower[bins] <= values) & (values <= ranges.upper[bins])).all()
    if len(np.unique(values)) <= limit:
        assert ranges.lower.tolist() == np.unique(values).tolist()


def test_a_state_survives_storage(tmp_path):
    def state_of(values):
        rows = pa.table({"real": values, "clicks": [1] * len(values)})
        return ScreenState.of(rows, ROLES["binary"], FEATURES[:1])

    paths = [tmp_path / "a", tmp_path / "b"]
    for path, values in zip(paths, ([1.0, 2.0], [3.0]), strict=True):
        path.write_bytes(encode(state_of(values)))
    assert pa.ipc.open_stream(paths[0].read_bytes()).read_all().num_rows == 1
    loaded = [decode(path.read_bytes()) for path in paths]
    moments = ScreenState.merge([*loaded, state_of([6.0])]).numbers["real"].moments
    assert (moments.weight[0], moments.origin_x[0] + moments.mean_x[0]) == (4, 3)
