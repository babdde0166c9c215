"""The merge laws, for the states of whole jobs and so for every state inside them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logsieve.columns.spec import Column
from logsieve.computed.surveys import Survey
from logsieve.engine.job import Shard
from logsieve.jobs.discover.task import PLACE, Fetched, FetchJob
from logsieve.jobs.diversity.task import EnsembleJob
from logsieve.jobs.evaluate.exact_auc import ExactAucJob
from logsieve.jobs.evaluate.measures.assessment import ClassRules
from logsieve.jobs.evaluate.measures.ranking import RankingRules
from logsieve.jobs.evaluate.scored_rows import Model, Scoring
from logsieve.jobs.evaluate.stretches import Stretches
from logsieve.jobs.evaluate.task import EvaluationJob
from logsieve.jobs.nightly.unlabelled import UnlabelledJob
from logsieve.jobs.nightly.window_task import StoredDays
from logsieve.jobs.periods import SpanJob
from logsieve.jobs.screen.task import Context, ScreenJob
from logsieve.jobs.transform.held_out.task import RowsJob, repeats
from logsieve.jobs.transform.snapshot.task import Pasts
from logsieve.measures.target import LabelRules
from logsieve.state.codec import Storable, decode, encode
from logsieve.state.contract import State
from logsieve.state.copies import Candidates, Identity
from logsieve.state.entries import Roles
from logsieve.state.features import Feature
from logsieve.state.levels import Levels
from logsieve.state.lists import Lists
from logsieve.state.moments import Moments
from logsieve.state.periods import Periods
from logsieve.state.ranges import Ranges
from logsieve.state.residuals import Baseline
from logsieve.state.scores import Scores
from logsieve.state.sparse import Sparse
from logsieve.state.subjects import LabelStates
from logsieve.state.votes import Votes
from tests.stored_format.test_samples import classes_in, storable_classes


def column(name, kind, **rest):
    return Column(name, name, kind, **rest)


FEATURES = [
    Feature(column("real", "float"), True, False),
    Feature(column("zoned", "float"), True, False, cuts=(0.0, 1.0)),
    Feature(column("whole", "integer"), True, True),
    Feature(column("word", "text"), False, True),
    Feature(column("spelled", "integer", from_text=True), True, True),
    Feature(column("tags", "integer", shape="list"), False, True),
    Feature(column("vector", "float", shape="vector"), False, True),
    Feature(
        column("cross", "text"),
        False,
        True,
        parents=(column("word", "text"), column("real", "float")),
    ),
]
ROLES = {
    "binary": Roles(column("clicks", "integer")),
    "classes": Roles(column("word", "text"), weight=column("weight", "float")),
    "continuous": Roles(column("amount", "float"), label_bins=4),
    "weighted": Roles(column("amount", "float"), weight=column("weight", "float"), label_bins=4),
    "merged": Roles(column("clicks", "integer"), column("shown", "integer")),
}


SHOWN = column("shown", "integer")
# Rows without a unit are drawn at random, unless their copies tie them together.
IDENTITY = Identity.of(FEATURES, [SHOWN], [column("clicks", "integer")])
CONTEXT = Context(
    [column("clicks", "integer")], column("word", "text"), Periods(SHOWN, width=1), copies=IDENTITY
)


def job_for(roles, features=FEATURES, **rest):
    return ScreenJob([(roles, LabelRules("y"))], features, **rest)


JOBS = {name: job_for(roles) for name, roles in ROLES.items()}
JOBS["copies"] = job_for(ROLES["binary"], identity=IDENTITY)
JOBS["copies by columns"] = JOBS["copies"].by_columns(2)[0].on_whole_columns(None)
JOBS["span"] = SpanJob(column("zoned", "float"), is_named=False)
JOBS["segments and folds"] = job_for(
    ROLES["weighted"], context=CONTEXT, baseline=Baseline(column("zoned", "float"), False, 0, 5, 1)
)


def scoring(*models, roles=ROLES["merged"]):
    named = [Model(str(at), [column(*one) for one in model]) for at, model in enumerate(models)]
    return Scoring(roles, named, [column("word", "text")])


CHANCE, OTHER, GUESS = ("chance", "float"), ("other", "float"), ("word", "text")
RULES = (
    LabelRules("y"),
    ClassRules([0.3, 0.5], 4, []),
    RankingRules([2], "", "", "", ""),
)
JOBS |= {
    "models": EvaluationJob(
        scoring([CHANCE], [CHANCE, OTHER], [GUESS]), *RULES, unit=SHOWN, blocks=3
    ),
    "groups": EvaluationJob(scoring([CHANCE]), *RULES, group=SHOWN, unit=SHOWN, blocks=3),
    "exact AUC": ExactAucJob(
        scoring([CHANCE]), RULES[0], {"chance": np.array([0.5])}, {"chance": 1}
    ),
    "votes": EnsembleJob(
        scoring([CHANCE], [OTHER]), LabelRules("y", positive="1", one_class_ok=True), 0.5
    ),
}
STRETCHES = Stretches(Periods(SHOWN, width=1, is_named=False), (1, 3))
JOBS["groups in time"] = JOBS["groups"].for_intervals(STRETCHES)
JOBS["joined"] = JOBS["binary"].join(None, UnlabelledJob.of(JOBS["binary"], ROLES["binary"]))
# The fetched column must depend on the address alone.
JOBS["fetched"] = FetchJob([column(PLACE, "integer")])
JOBS["equal rows"] = RowsJob({"key": "key", "label": "label", "count": "count"}, repeats)
# Which rows a sample holds depends on the chunks, so only the order of merges is free.
SAMPLING = job_for(ROLES["classes"], FEATURES[:1], sample_rows=5)


def chunk(seed, rows):
    rng = np.random.default_rng(seed)

    def holed(values):
        return pa.array(values, mask=rng.random(rows) < 0.1)

    def lists(values, kind):
        return pa.array([list(row[: rng.integers(0, 4)]) or None for row in values], pa.list_(kind))

    real = rng.normal(size=rows) * 10.0 ** rng.integers(-2, 3)
    return pa.table(
        {
            "real": holed(np.where(rng.random(rows) < 0.05, np.inf, real)),
            "zoned": holed(real),
            "whole": holed(rng.integers(-50, 50, rows) * 7 ** rng.integers(0, 18)),
            "word": holed(rng.choice(["", "a", "b", "点击", "a long level's name"], rows)),
            "spelled": holed(rng.choice(["1", "2", "-7", "2.5", "007", "n"], rows)),
            "tags": lists(rng.integers(0, 4, (rows, 3)), pa.int64()),
            "vector": lists(
                rng.normal(size=(rows, 3)).round(1) * (rng.random((rows, 3)) < 0.7), pa.float64()
            ),
            "clicks": holed(rng.integers(0, 2, rows)),
            "shown": holed(rng.integers(1, 4, rows)),
            "amount": holed(rng.normal(5, 3, rows)),
            "weight": holed(rng.exponential(size=rows)),
            "chance": holed(rng.random(rows).round(1)),
            "other": holed(rng.random(rows)),
            **{name: rng.integers(0, 3, rows) for name in ("key", "label", "count")},
            PLACE: rng.integers(-1, 9, rows),
        }
    )


chunks = st.builds(chunk, st.integers(0, 10_000), st.integers(0, 40))


@pytest.fixture(autouse=True, scope="module")
def few_bins():
    """So that small chunks already force the histograms to coarsen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logsieve.state.numbers.FEATURE_BINS", 12)
        patch.setattr("logsieve.state.copies.SAMPLED_ROWS", 9)
        patch.setattr("logsieve.state.sparse.FEATURE_BINS", 12)
        yield


def meaning(state):
    """What a state says, without the choices that are free: its origins and its levels' order."""
    if isinstance(state, Levels):
        state = state.take(pa.compute.sort_indices(state.keys).to_numpy().astype(int))
    if isinstance(state, Fetched):
        state = sorted({*zip(state.places.tolist(), state.values[0].tolist(), strict=True)})
    if isinstance(state, Sparse):
        keys = zip(state.keys.take(state.dimension).tolist(), state.values.tolist(), strict=True)
        levels = Levels(pa.array([repr(key) for key in keys], pa.string()), state.cells)
        state = [levels, state.crowded, state.void]
    if isinstance(state, Lists):
        state = state.select(np.lexsort([state[name] for name in sorted(state.items)]))
    if isinstance(state, Candidates):
        state = sorted(map(list, zip(state.upper, *state.values.values(), strict=True)))
    if isinstance(state, Moments):
        x, y = state.origin_x + state.mean_x, state.origin_y + state.mean_y
        x = x + 10 * np.sqrt(state.m2_x / state.weight)  # A mean is only as exact as its spread.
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


def test_the_jobs_here_hold_every_state():
    """If this fails for a new state, add a job that makes it to JOBS."""
    classes = storable_classes()
    states = {cls for cls in classes if State in cls.__mro__}
    parts = {
        c for c in classes if c.__module__.startswith("logsieve.state.") and "merge" in vars(c)
    }
    held = classes_in([job.accumulate(chunk(0, 40)) for job in (*JOBS.values(), SAMPLING)])
    # The next test holds StoredDays to the laws, and tests/features/test_past.py the other two.
    assert {Scores, Lists, Votes} <= states | parts <= held | {StoredDays, Survey, Pasts}


def test_stored_days_merge_in_any_order_and_go_to_their_shards():
    a, b, c = (StoredDays([[n % 2, n, "day"]], [pa.array([bytes([n])])]) for n in range(3))
    for merged in (a.merge([a.merge([a, b]), c]), a.merge([c, decode(encode(b)), a])):
        held = [zip(own.places, own.blobs, strict=True) for own in merged.split(3)]
        found = [sorted((place[1], blob[0].as_py()) for place, blob in own) for own in held]
        assert found == [[(0, b"\0"), (2, b"\2")], [(1, b"\1")], []]


def test_joined_jobs_give_what_each_gives_alone_also_by_columns():
    rows, jobs = chunk(0, 40), [JOBS["groups"], JOBS["binary"]]
    joined = jobs[0].join(jobs[1], None)
    parts = joined.by_columns(3)
    read = (rows.select(list({column.slot for column in part.columns})) for part in parts)
    state = joined.side_by_side([p.accumulate(own) for p, own in zip(parts, read, strict=True)])
    alone = [job.accumulate(rows) for job in jobs]
    assert len(parts) == 3
    assert_close(meaning(state.parts), meaning([*alone, None]))
    results = [job.summarise(own, Shard()) for job, own in zip(jobs, alone, strict=True)]
    assert encode(joined.summarise(state, Shard()).parts[0]) == encode(results[0])


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@settings(max_examples=8)
@given(chunks, chunks, chunks)
def test_any_order_of_merges_gives_the_state_of_all_rows(job, first, second, third):
    state_of = job.accumulate
    a, b, c, empty = map(state_of, (first, second, third, first.slice(0, 0)))
    merge = a.merge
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
    a, b = (JOBS["binary"].accumulate(rows).by_label[0] for rows in (first, second))
    merge = type(a).merge
    reduced = [merge(pair) for pair in zip(a.split(shards), b.split(shards), strict=True)]
    for subject, segments in merge([a, b]).states.items():
        for key, whole in segments.items():
            shares = [shard.states[subject][key] for shard in reduced if shard.states[subject]]
            if isinstance(whole, Levels | Sparse):
                assert sum(len(share.keys) for share in shares) == len(whole.keys)
            if isinstance(whole, Levels):
                shares = [Levels.merge(shares)]
            for share in shares if not isinstance(whole, Sparse) else ():
                assert_close(meaning(share), meaning(whole))
            assert shares


@settings(max_examples=15)
@given(chunks, chunks, chunks, st.integers(1, 30))
def test_samples_merge_alike_in_any_order(first, second, third, size):
    job, merge = replace(SAMPLING, sample_rows=size), LabelStates.merge
    a, b, c = map(job.accumulate, (first, second, third))
    kept = [
        [
            sorted(sample.columns["priority"])
            for sample in state.by_label[0].states["sample"].values()
        ]
        for state in (merge([merge([a, b]), c]), merge([a, merge([c, b])]), merge([b, c, a]))
    ]
    assert kept[0] == kept[1] == kept[2]
    assert all(len(priorities) <= 1.5 * size for priorities in kept[0])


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
        return job_for(ROLES["binary"], FEATURES[:1]).accumulate(rows)

    paths = [tmp_path / "a", tmp_path / "b"]
    for path, values in zip(paths, ([1.0, 2.0], [3.0]), strict=True):
        path.write_bytes(encode(state_of(values)))
    assert pa.ipc.open_stream(paths[0].read_bytes()).read_all().num_rows == 1
    loaded = [decode(path.read_bytes()) for path in paths]
    moments = (
        LabelStates.merge([*loaded, state_of([6.0])]).by_label[0].states["numbers real"][""].moments
    )
    assert (moments.weight[0], moments.origin_x[0] + moments.mean_x[0]) == (4, 3)
