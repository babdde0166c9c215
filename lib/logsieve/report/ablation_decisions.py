"""The decisions of an ablation: what to add, what to keep, and what can go."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from markupsafe import Markup

from logsieve.errors import percent
from logsieve.report.phrases import Decision, Row, listed, named, say
from logsieve.report.text import Tables, held_out, number, setting


def ablation(tables: Tables) -> Iterator[Decision]:
    rows = tables["ablation"].to_pylist()
    added, used = ([row for row in rows if row["change"] == change] for change in ("add", "drop"))
    loss = f"the model’s loss on {held_out(rows[0]['basis'], tables)}"
    unclear = [named(row["feature"]) for row in added if row["verdict"] == "cannot tell"]
    doubts = [say("These rows cannot tell whether to add {}.", listed(unclear))] if unclear else []
    if helping := _lifts(added, "helps"):
        meaning = say(
            "Each figure is the share of {} that it removes, with its 95% interval.", loss
        )
        yield Decision("good", "Add", say("Add {}.", helping), [meaning, *doubts])
    elif added:
        yield Decision("plain", "Add", say("No candidate clearly helps the model."), doubts)
    if hurting := _lifts(used, "hurts", -1):
        meaning = say("Each figure is what dropping it gains, as a share of {}.", loss)
        yield Decision("bad", "Hurts", say("The model is better without {}.", hurting), [meaning])
    if needed := _lifts(used, "helps"):
        meaning = say("Each figure is what dropping it costs, as a share of {}.", loss)
        yield Decision("good", "Keep", say("Keep {}.", needed), [meaning])
    if used:
        yield _pruning(tables["pruning"].to_pylist(), used, setting(tables, "tolerance"))


def _lifts(rows: list[Row], verdict: str, sign: int = 1) -> Markup:
    def with_interval(row: Row) -> Markup:
        low, high = sorted(sign * row[end] for end in ("ci_low", "ci_high"))
        figures = map(percent, (sign * row["lift"], low, high))
        return say("{} ({}; {} to {})", named(row["feature"]), *figures)

    return listed((with_interval(row) for row in rows if row["verdict"] == verdict), 5)


def _pruning(steps: list[Row], used: list[Row], tolerance: float) -> Decision:
    limit = f"the tolerance of {percent(tolerance)}"
    if not (dropped := [row for row in steps if row["drop"]]):
        return Decision("plain", "Prune", say("No feature in use can go within {}.", limit))
    names = listed(named(row["feature"]) for row in dropped)
    change = say(
        "{} changes the held-out loss by {} (95% interval {} to {}), within {}.",
        "Dropping all of them" if dropped[1:] else "Dropping it",
        *(number(dropped[-1][key], "+.2%") for key in ("loss_added", "ci_low", "ci_high")),
        limit,
    )
    lead = say("{} can go together." if dropped[1:] else "{} can go.", names)
    return Decision("good", "Prune", lead, [change, *_stand_ins(steps, used, tolerance)])


def _stand_ins(steps: list[Row], used: list[Row], tolerance: float) -> Iterator[Markup]:
    """Find the features that add nothing to the whole model, and yet do to the pruned one.

    Twins gain about as much by themselves, which tells for which dropped feature one stands in.
    """
    by_name = {row["feature"]: row for row in used}
    gone = [by_name[row["feature"]] for row in steps if row["drop"]]
    for before, step in pairwise(steps):
        own = by_name[step["feature"]]
        noise = (step["ci_high"] - step["ci_low"]) / 3.92
        cost = step["loss_added"] - before["loss_added"]
        if step["drop"] or own["verdict"] == "helps" or cost <= own["ci_high"] + noise:
            continue
        gain = max(own["gain"] or 0, 0)
        twins = [named(r["feature"]) for r in gone if gain / 2 < (r["gain"] or 0) < gain * 2]
        if twins and gain > tolerance:
            whom = say("one of {}", listed(twins, 4)) if twins[1:] else twins[0]
            yield say("{} must then stay, as it stands in for {}.", named(step["feature"]), whom)
