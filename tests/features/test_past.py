"""The kernel of histories against their definition, and each way of running it."""

from dataclasses import replace
from itertools import pairwise
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logsieve.columns.spec import Column
from logsieve.computed.surveys import SurveyJob
from logsieve.errors import InputError
from logsieve.features.history import online, waiting
from logsieve.features.history.condensing import condensed_from
from logsieve.features.history.exchange import History, KeyFilter, Stream, Tiles
from logsieve.features.history.past import FOREVER, Events, Layout, Past, order_of
from logsieve.features.history.windows import Window
from logsieve.features.stages import ROW, Makers, Rows
from logsieve.jobs.transform.snapshot.task import Current, SnapshotJob
from logsieve.kernels import numpy_loops
from logsieve.state.codec import decode, encode
from tests.features.by_definition import measure

SECOND = 10**6
SUMS, OTHERS = ("weight", "total"), ("min", "max", "distinct")
seeds = given(st.integers(0, 2**32))


def layout_of(names, is_weighted=False):
    windows = map(Window.named, names)
    wanted = [(w, what) for w in windows for what in SUMS + OTHERS * (w.kind != "decay")]
    return Layout(wanted, is_weighted)


def drawn(rng, count, keys=3):
    """Ties are common, and values range from tiny to huge."""
    key = rng.integers(1, keys + 1, count).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    known = rng.integers(-20, rng.choice([5, 60, 900]), count) * SECOND
    pool = rng.normal(size=rng.choice([2, 200])) * 10.0 ** rng.integers(-9, 18, 1 + 0)
    pool = rng.choice([np.rint(pool), pool, pool * 10.0 ** rng.integers(-30, 30, len(pool))])
    return key, known, rng.choice(pool, count), rng.random(count)


def some_windows(rng):
    names = ["3s", "40s", "all", "last1", "last7", "decay2s", "decay5m"]
    return rng.choice(names, rng.integers(1, 4), replace=False)


def asked(key, times):
    order = order_of(key, times)
    return key[order], times[order]


def of_one_key(windows, times, labels, known=None, what="total"):
    layout = Layout([(Window.named(windows), what)])
    key, times = np.ones(len(times), np.uint64), np.array(times) * SECOND
    events = layout.events(
        key, times if known is None else np.array(known) * SECOND, np.array(labels)
    )
    return Past(layout, events).at(key, times)[0].tolist()


@pytest.mark.parametrize(
    ("window", "known", "rows", "sums"),
    [
        ("all", None, [0, 1, 1, 3, 4], [0, 1, 1, 2, 3]),
        ("20s", None, [0, 1, 1, 3, 1], [0, 1, 1, 2, 1]),
        ("last2", None, [0, 1, 1, 2, 2], [0, 1, 1, 1, 1.5]),
        ("decay10s", None, [0, 0.5, 0.5, 1.25, 0.5625], [0, 0.5, 0.5, 0.75, 0.4375]),
        ("all", [35, 12, 99, 21, 41], [0, 0, 0, 1, 3], [0, 0, 0, 0, 2]),
    ],
)
def test_worked_examples(window, known, rows, sums):
    given = window, [0, 10, 10, 20, 40], [1.0, 0, 1, 1, 0], known
    assert (of_one_key(*given, "weight"), of_one_key(*given)) == (rows, sums)


def test_a_value_that_has_left_a_window_leaves_no_trace():
    sums = of_one_key("2h", np.arange(8) * 3_600, [3, 1e17, 4, 5, 6, 7, 8, 9])
    assert sums[4:] == [9, 11, 13, 15]


@settings(max_examples=25)
@seeds
def test_both_kernels_give_what_the_definition_says(seed):
    rng = np.random.default_rng(seed)
    layout = layout_of(some_windows(rng), is_weighted=rng.random() < 0.5)
    key, known, totals, weights = drawn(rng, rng.integers(0, 40))
    weights = weights if layout.is_weighted else None
    events = layout.events(key, known, totals, weights)
    asks = asked(*drawn(rng, 15, keys=4)[:2])
    found = Past(layout, events).at(*asks)
    with mock.patch("logsieve.features.history.past.loops", numpy_loops):
        np.testing.assert_array_equal(Past(layout, events).at(*asks), found)
    for (window, what), values in zip(layout.wanted, found, strict=True):
        for one, time, value in zip(*asks, values, strict=True):
            own = key == one
            given = window, known[own], time, totals[own], None if weights is None else weights[own]
            size = measure("total", *given[:3], np.abs(given[3])) if what == "total" else 0
            slack = 1e-14 * size * (window.kind in ("last", "decay"))
            slack += 1e-19 * np.abs(totals[own]).sum() * (window.kind == "decay")
            expected = pytest.approx(measure(what, *given), rel=1e-13, abs=slack, nan_ok=True)
            assert value == expected, (window, what)


@seeds
def test_condensed_events_give_the_same_bits_even_with_late_ones_added(seed):
    rng = np.random.default_rng(seed)
    layout = layout_of(some_windows(rng), is_weighted=True)
    early, late = (layout.events(*drawn(rng, count)) for count in (400, 10))
    start = int(rng.choice(early.known))
    key, times = drawn(rng, 60)[:2]
    asks = asked(key, start + np.abs(times) // rng.choice([1, 7]))
    kept = condensed_from(Past(layout, early), start)
    found, expected = (
        Past(layout, Events.together([own, late])).at(*asks) for own in (kept, early)
    )
    np.testing.assert_array_equal(found, expected)


def test_condensed_events_follow_the_windows_and_not_the_log():
    layout, count = layout_of(["10s", "all", "last3", "decay1s"]), 50_000
    values = np.random.default_rng(0).integers(0, 5, count) / 3
    events = layout.events(np.ones(count, np.uint64), np.arange(count) * SECOND // 10, values)
    assert len(condensed_from(Past(layout, events), int(events.known[-1]))) < 700


def history_of(rng, tiles=None):
    layout = layout_of(some_windows(rng))
    wanted = {f"{window.name} {what}": (window, what) for window, what in layout.wanted}
    gaps = Stream({"gap": (Window("", "span", 9 * SECOND), "gap")})
    return History("key", "time", "time", [Stream(wanted, "x", "w", SECOND, "lag"), gaps], tiles)


def rows_of(rng, count):
    key, time, x, w = drawn(rng, count)
    holed = np.where(rng.random(count) < 0.1, np.nan, rng.integers(0, 30, count) * SECOND)
    columns = {"key": key * (rng.random(count) < 0.9), "time": time, "x": x, "w": w, "lag": holed}
    hours = {"one": np.ones(count, np.uint64), "hour": time // (9 * SECOND) * 3_600 * SECOND}
    return pa.table(columns | hours)


def as_rows(table):
    return Rows(table, Makers([]))


def in_one_piece(history, table):
    pasts = [
        Past(s.layout, own)
        for s, own in zip(history.streams, history.events(as_rows(table)), strict=True)
    ]
    return history.values(pasts, table["key"].to_numpy(), table["time"].to_numpy())


@seeds
def test_chunks_shards_and_tiles_give_the_same_bits(seed):
    rng = np.random.default_rng(seed)
    table, shards = rows_of(rng, 300), int(rng.integers(1, 4))
    heavy = np.unique(table["key"])[1 : rng.integers(1, 5)]
    history = history_of(rng, Tiles(heavy, np.unique(rng.choice(table["time"], 4))))
    is_asked = rng.random(len(table)) < rng.choice([0.1, 1])
    if seed % 2:
        is_asked &= table["key"].to_numpy() != rng.choice(table["key"])
        history = replace(history, kept_keys=KeyFilter.of(table["key"].to_numpy()[is_asked]))
    sent = [[] for _ in range(shards)]
    for start, stop in pairwise([0, *sorted(rng.integers(1, 299, 2)), 300]):
        for shard, request in history.requests(
            as_rows(table[start:stop]), is_asked[start:stop], shards
        ):
            sent[shard].append((start, request))
    found = np.full((len(history.makes), len(table)), np.nan)
    for own in filter(None, sent):
        answers = history.answers(request for _, request in own)
        for (start, _), answer in zip(own, answers, strict=True):
            if answer:
                found[:, start + answer[ROW].to_numpy()] = [
                    c.to_numpy() for c in answer.columns[1:]
                ]
    np.testing.assert_array_equal(found, np.where(is_asked, in_one_piece(history, table), np.nan))


def test_only_the_events_of_kept_keys_travel():
    rng = np.random.default_rng(0)
    key = rng.integers(1, 2**63, 1_000).astype(np.uint64).repeat(5)
    table = rows_of(rng, len(key)).set_column(0, "key", pa.array(key))
    history = replace(history_of(rng), kept_keys=KeyFilter.of(key[:50]))
    for asked, rows in ((np.arange(len(key)) == 7, 50), (np.ones(len(key), bool), len(key))):
        assert sum(len(own) for _, own in history.requests(as_rows(table), asked, 3)) == rows


@settings(max_examples=10)
@seeds
def test_a_server_gives_the_same_bits_while_it_condenses(seed):
    rng = np.random.default_rng(seed)
    layout = layout_of(some_windows(rng))
    key, times, totals, _ = drawn(rng, 400, keys=2)
    times = np.sort(times) + rng.integers(0, 3, 400) * SECOND
    events = layout.events(key, times + rng.integers(0, 9, 400) * SECOND, totals)
    small = {"_LEAST_CONDENSED": 20, "_LEAST_RECENT": 5, "_BUSY": 12, "_AHEAD": 4}
    with mock.patch.multiple(online, **small):
        store = online.Store(layout, events[:50], -FOREVER)
        for at in range(50, 400):
            asks = key[at : at + 1], times[at : at + 1]
            np.testing.assert_array_equal(
                store.past(*asks).at(*asks), Past(layout, events[:at]).at(*asks)
            )
            store.add(events[at : at + 1])
            store.condense(lambda at=at: int(times[at]) - 3 * SECOND)
        asks = asked(key, np.abs(times) + times.max())
        np.testing.assert_array_equal(store.past(*asks).at(*asks), Past(layout, events).at(*asks))
        with pytest.raises(InputError, match="held only as totals"):
            store.past(key[:1], np.array([-99 * SECOND]))


@settings(max_examples=10)
@seeds
def test_the_states_of_a_survey_and_of_a_snapshot_merge_in_any_order(seed):
    rng = np.random.default_rng(seed)
    history, tables = history_of(rng), [rows_of(rng, 60) for _ in range(3)]
    streams, current = [0, 0], [Current("c", "key", {"k": "key"}, {})]
    snapshot = SnapshotJob([history], streams, current, [], 0, 0)
    hours = Stream({"total": (Window.named("all"), "total")}, rng.choice(["x", "lag"]))
    code = Column("code", "code", "integer", from_text=True)
    prior = History("one", "hour", "hour", [hours])
    survey = SurveyJob("time", ["key"], ["lag"], None, prior, [code])
    tables = [one.append_column("code", [rng.choice(["1", "2.5", "1A"], 60)]) for one in tables]
    whole = pa.concat_tables(tables)
    asks = asked(whole["key"].to_numpy(), np.abs(whole["time"].to_numpy()))

    def meaning(state):
        if hasattr(state, "streams"):
            pasts = [Past(own.layout, own.events) for own in state.streams]
            return [
                state.tally,
                state.keys[0].values[0].tolist(),
                *(past.at(*asks) for past in pasts),
            ]
        hours = Past(survey.prior.streams[0].layout, state.events)
        hours = hours.at(*asked(whole["one"].to_numpy(), whole["hour"].to_numpy()))
        times = state.first, state.last, state.wait, sorted(state.sampled[0])
        return [state.tally, *times, hours, state.spellings]

    for job in (snapshot, survey):
        a, b, c = (decode(encode(job.accumulate(as_rows(table)))) for table in tables)
        for merged in (a.merge([a.merge([a, b]), c]), a.merge([c, a.merge([b, a])])):
            np.testing.assert_equal(
                *(repr(meaning(one)) for one in (merged, job.accumulate(as_rows(whole))))
            )
    pieces = snapshot.accumulate(as_rows(whole)).split(3)
    assert sum(len(piece.keys[0].hashes) for piece in pieces) == 3
    for piece in pieces:
        assert set(piece.streams[0].events.key) <= set(piece.keys[0].hashes)


def test_a_server_forgets_old_rows_that_wait_for_a_label_and_then_refuses_theirs():
    marks = np.arange(10)
    with mock.patch.object(waiting, "_LEAST_FORGOTTEN", 5):
        rows = waiting.Waiting(marks[:0], marks[:0], marks[:0], ["click"])

    def counted(at, bits, **fields):
        bits = np.full(len(at), bits)
        return rows.counted(at, 100 * at, bits, bits != 0b11, 0b10, lambda _: fields).tolist()

    assert counted(marks, 0b01, price=1) == [0] * 10
    rows.forget(lambda: 500)
    assert counted(marks[5:], 0b11, price=1, click=0) == [0b01] * 5
    with pytest.raises(InputError, match="too old"):
        counted(marks[4:5], 0b11, price=1, click=0)
