"""The decisions of each job, and that the terminal and the page both draw them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from markupsafe import Markup

from logsieve.jobs.saving import page_of
from tests.report.logs import clicks
from tests.sparkless import diversity, evaluate, feature, metric, screen


def said(result):
    """Each decision as "Tag: its sentences"."""
    return [str(decision) for decision in result.decisions]


def test_a_screen_says_what_to_keep_check_and_drop(screened):
    keep, leak, reversal, drop = said(screened)
    assert re.match(r"Keep: Keep 3 of 6 features: \w+ \([\d.]+%\), ", keep)
    assert all(name in keep for name in ("position", "age", "banner"))
    assert leak.startswith("Check: dwell may leak the label. Alone it removes")
    assert reversal.startswith("Check: banner points the other way within segments.")
    assert "the value top is ahead of the value side" in reversal
    assert "stronger feature: slot. No better than chance: dice." in drop


def test_the_terminal_and_the_page_draw_the_same_decisions(screened, evaluated, ensemble):
    for result in (screened, evaluated, ensemble):
        printed, page = " ".join(repr(result).split()), Markup(page_of(result.tables)).striptags()
        assert result.decisions
        for decision in said(result):
            assert decision.replace(":", "", 1) in printed
            assert decision.replace(":", "", 1) in page


def test_a_decision_names_its_subjects_for_a_program(screened):
    assert [(one.tag, one.label, set(one.subjects)) for one in screened.decisions] == [
        ("Keep", "y", {"position", "age", "banner"}),
        ("Check", "y", {"dwell"}),
        ("Check", "y", {"banner"}),
        ("Drop", "y", {"slot", "dice"}),
    ]


def test_a_long_list_is_cut_and_braces_in_a_name_stay_text():
    y = np.arange(400) % 2
    leaks = screen({f"{{}}{at}": y + at for at in range(7)} | {"y": y}).decisions[1]
    assert (len(leaks.subjects), len(leaks.details)) == (7, 7)
    assert str(leaks.lead).startswith("{}0, {}1, ")
    assert str(leaks).endswith("… and 2 more in the table `features`.")


def test_what_the_baseline_already_uses_is_not_to_be_dropped(lifted):
    keep, *_, skip = said(lifted)
    assert keep.startswith("Keep: Keep 1 of 6 features: age")
    assert skip.startswith("Skip: 4 features add little or nothing to the baseline.")
    assert "Already in the model: banner, position and slot. No better than chance: dice." in skip


def test_nothing_to_keep_and_rows_left_out_are_said():
    keep, _, note = said(screen({"x": [1, 2, 1, 2, 1], "y": [0, 0, 1, 1, None]}))
    assert keep == "Keep: Of 1 feature, none is clearly worth keeping."
    assert note == "Note: 20% of the rows were left out: 1 with no label."


def test_avazus_banner_position_reverses(data):
    log = pd.read_csv(data / "avazu" / "avazu_1w.txt", dtype={"id": str})
    log["channel"] = np.where(log.site_id == "85f751fd", "app", "site")
    table = pa.Table.from_pandas(log, preserve_index=False)
    [reversal] = [s for s in said(screen(table, "click", segment_by="channel")) if "other way" in s]
    assert "banner_pos" in reversal
    assert "the value 1 is ahead of the value 0 (17.8% against 15.5%)" in reversal


@pytest.mark.slow
def test_noise_is_not_called_a_reversal():
    rng = np.random.default_rng(0)
    log = {f"x{i}": rng.integers(0, 2, 2_000) for i in range(80)}
    log |= {"s": rng.choice(["a", "b"], 2_000), "y": rng.random(2_000) < 0.3}
    assert not any("other way" in one for one in said(screen(log, segment_by="s")))


def test_a_cross_is_suggested_unless_it_rests_on_a_leak():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 5_000))
    xor = {"a": a, "b": b, "y": (a ^ b) ^ (rng.random(5_000) < 0.2)}
    assert said(screen(xor, search_crosses=True))[-1].startswith("Try: Try crossing a with b")
    xor["a"] = a + 2 * xor["y"] * (rng.random(5_000) < 0.4)
    leaky = screen(xor, search_crosses=True, suspect_gain=0.1)
    assert leaky.feature_pairs.interaction_gain.max() > 0
    assert not any(one.startswith("Try") for one in said(leaky))


def test_challengers_win_or_lose_with_their_figures(evaluated):
    wins, *losses = said(evaluated)
    auc = metric(evaluated, "auc", "new", "comparisons")
    assert wins.startswith("Wins: new beats old on AUC and log loss.")
    assert f"AUC is {auc['value']:.4f} against {auc['baseline_value']:.4f}" in wins
    assert f"95% interval {auc['ci_low']:+.4f} to {auc['ci_high']:+.4f}" in wins
    assert "--unit" in wins
    assert [one.split(" on ")[0] for one in losses] == [
        "Loses: other loses to old",
        "Loses: bad loses to old",
    ]


def test_a_mixed_or_unclear_result_is_not_called_a_win():
    log = clicks()
    log |= {"loud": log["new"] ** 0.2, "same": log["old"]}
    mixed, unclear = said(evaluate(log, score=["loud", "same"], baseline="old"))
    assert mixed.startswith("Mixed: loud beats old on AUC, but loses on log loss and calibration.")
    assert unclear.startswith("Unclear: These rows cannot tell same from old.")


def test_a_winner_that_loses_in_a_segment_is_flagged():
    log = clicks()
    rare = np.arange(len(log["y"])) % 25 == 0
    log |= {"new": np.where(rare, log["bad"], log["new"]), "part": np.where(rare, "tv", "web")}
    [wins] = said(evaluate(log, score="new", baseline="old", segment_by="part"))
    assert wins.startswith(
        "Mixed: new beats old on AUC and log loss overall, "
        "but is worse in AUC and log loss for part = tv."
    )


def test_without_a_baseline_the_lowest_error_leads():
    [leader] = said(
        evaluate({"y": [1, 2, 4.0], "a": [2, 3, 5.0], "b": [1, 2, 4.3]}, score=["a", "b"])
    )
    assert leader.startswith("Models: b has the best RMSE, 0.1732. a has 1.000.")


def test_the_best_blend_is_named(ensemble):
    assert said(ensemble)[0].startswith("Blend: One model is enough: new.")
    [blend] = said(diversity(clicks(), score=["old", "other"], threshold="rate"))
    assert re.match(
        r"Blend: Blend \d\d% of old and \d\d% of other. The blend's held-out loss", blend
    )


def test_a_row_number_is_unstable_and_a_time_gets_a_caveat():
    rng, n = np.random.default_rng(0), 4_000
    when = rng.integers(9e8, 1e9, n)
    y = (rng.random(n) < np.linspace(0.1, 0.4, n) + 0.3 * (when > 9.5e8)).astype(int)
    log = {"ID": np.arange(n), "timestamp": when, "x": y + rng.normal(size=n)}
    result = screen(log | {"y": y}, time="none")
    assert "follows the order of the rows" in feature(result, "ID")["why"]
    assert "is a time" in feature(result, "timestamp")["why"]
    assert feature(result, "x")["caveat"] is None
    assert said(result)[0].count("name it with --time") == 1
    assert feature(result, "ID")["verdict"] == "unstable"
    assert feature(screen({"amount": when, "y": y}), "amount")["caveat"] is None


def test_a_u_shape_gets_no_remark_on_r():
    age = np.random.default_rng(0).uniform(18, 70, 20_000)
    y = np.random.default_rng(1).random(len(age)) < 0.1 + 0.4 * ((age - 44) / 26) ** 2
    assert "r goes" not in feature(screen({"x": age, "y": y}))["why"]


def test_a_difference_that_rests_on_a_few_rows_has_no_interval():
    log = {"y": [1, 1, 0, 0, 1, 0] + [0, 1, 0] * 200}
    log |= {"new": [0.9] * 3 + [0.2] * 603, "old": [0.2] * 3 + [0.9] * 3 + [0.2] * 600}
    row = metric(evaluate(log, score="new", baseline="old"), "precision", "new", "comparisons")
    assert (row["ci_low"], row["reason"]) == (None, "too_few_rows")
