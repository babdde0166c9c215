"""The decisions of an ablation: what to add, what to keep, and what can go."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from logsieve.errors import percent
from logsieve.report.decision import Decision, Row, Sentence, listed, named, names_of, say
from logsieve.report.text import Tables, held_out, number, setting


def decide(tables: Tables) -> Iterator[Decision]:
    """Each feature is the subject of a decision, which is the advice on it."""
    if not (rows := tables["ablation"].to_pylist()):
        return
    added, used = ([row for row in rows if row["change"] == change] for change in ("add", "drop"))
    loss = f"the model’s loss on {held_out(rows[0]['basis'], tables)}"
    if helping := _judged(added, "helps"):
        meaning = say(
            "Each figure is the share of {} that it removes, with its 95% interval.", loss
        )
        yield Decision("good", "Add", say("Add {}.", _lifts(helping)), [meaning], names_of(helping))
    elif added:
        yield Decision("plain", "Add", say("No candidate clearly helps the model."))
    if unclear := names_of(_judged(added, "cannot tell")):
        lead = say("These rows cannot tell whether to add {}.", listed(map(named, unclear)))
        yield Decision("care", "Unclear", lead, subjects=unclear)
    if idle := names_of(_judged(added, "no effect", "hurts")):
        lead = say("The model gains nothing from {}.", listed(map(named, idle)))
        yield Decision("plain", "Skip", lead, subjects=idle)
    if hurting := _judged(used, "hurts"):
        lead = say("The model is better without {}.", _lifts(hurting, -1))
        meaning = say("Each figure is what dropping it gains, as a share of {}.", loss)
        yield Decision("bad", "Drop", lead, [meaning], names_of(hurting))
    if used:
        pruning = _pruning(tables["pruning"].to_pylist(), used, setting(tables, "tolerance"))
        yield from _keep([row for row in used if row["feature"] not in pruning.subjects], loss)
        yield pruning


def _judged(rows: list[Row], *verdicts: str) -> list[Row]:
    return [row for row in rows if row["verdict"] in verdicts]


def _keep(kept: list[Row], loss: str) -> Iterator[Decision]:
    if needed := _judged(kept, "helps"):
        meaning = say("Each figure is what dropping it costs, as a share of {}.", loss)
        yield Decision("good", "Keep", say("Keep {}.", _lifts(needed)), [meaning], names_of(needed))
    if doubted := names_of(_judged(kept, "no effect", "cannot tell")):
        lead = say("Pruning keeps {}, with no clear effect alone.", listed(map(named, doubted)))
        yield Decision("plain", "Keep", lead, subjects=doubted)


def _lifts(rows: list[Row], sign: int = 1) -> Sentence:
    def with_interval(row: Row) -> Sentence:
        low, high = sorted(sign * row[end] for end in ("ci_low", "ci_high"))
        figures = map(percent, (sign * row["lift"], low, high))
        return say("{} ({}; {} to {})", named(row["feature"]), *figures)

    return listed(map(with_interval, rows), 5)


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
    details = [change, *_stand_ins(steps, used, tolerance)]
    return Decision("good", "Prune", lead, details, names_of(dropped))


def _stand_ins(steps: list[Row], used: list[Row], tolerance: float) -> Iterator[Sentence]:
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
