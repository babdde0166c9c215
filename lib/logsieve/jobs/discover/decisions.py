"""The decision of a discovery: which features to add, if any."""

from __future__ import annotations

from collections.abc import Iterator

from logsieve.errors import counted, percent
from logsieve.report.decision import Decision, listed, named, names_of, say
from logsieve.report.text import Tables

_TESTED_ON = {"rows": "held-out rows", "units": "unseen units", "time": "the latest rows"}
_TESTED_ON |= {"units_and_time": "the latest rows of unseen units"}
# The first features that bring this share of the lift are named as a shorter choice.
_MOST_OF_THE_LIFT = 0.9


def decide(tables: Tables) -> Iterator[Decision]:
    [run], rows = tables["runs"].to_pylist(), tables["discovered"].to_pylist()
    tried = counted(run["candidates"], "candidate")
    if not rows:
        lead = say("Found nothing to add: none of the {} clearly lifts the model.", tried)
        yield Decision("plain", "Nothing", lead)
        return
    last, names = rows[-1], names_of(rows)
    lift = say(
        "{} {} of the model’s loss on {} ({} {} to {}).",
        "Together they remove" if rows[1:] else "It removes",
        percent(last["total_lift"]),
        _TESTED_ON[run["basis"]],
        "on later ones, expect" if run["basis"] == "time" else "95% interval",
        percent(last["ci_low"]),
        percent(last["ci_high"]),
    )
    details = [lift]
    enough = next(r for r in rows if r["total_lift"] >= _MOST_OF_THE_LIFT * last["total_lift"])
    if enough is not last:
        first = counted(enough["rank"], "feature").removeprefix("1 ")
        details.append(
            say("With only the first {}, it is {}.", first, percent(enough["total_lift"]))
        )
    details.append(say("They were chosen from {}, and `transforms.yaml` makes them.", tried))
    features = listed(map(named, names), 3)
    if last["ci_low"] > 0:
        yield Decision("good", "Add", say("Add {}.", features), details, names)
    else:
        lead = say("Try {}, though these rows cannot rule out chance.", features)
        yield Decision("care", "Unclear", lead, details, names)
