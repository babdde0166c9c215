"""The decision of a selection: which features to use together."""

from collections import defaultdict
from collections.abc import Iterator

from logsieve.errors import counted, percent
from logsieve.jobs.screen.decisions import doubts
from logsieve.report.decision import Decision, Row, Sentence, linked, listed, named, names_of, say
from logsieve.report.text import Tables, held_out, of_all_rows


def decide(tables: Tables) -> Iterator[Decision]:
    yield _choice(tables)
    yield from doubts(tables)


def steps_by_method(tables: Tables) -> dict[str, list[Row]]:
    paths = defaultdict[str, list[Row]](list)
    for row in sorted(of_all_rows(tables["selection"]), key=lambda row: row["step"]):
        paths[row["method"]].append(row)
    return paths


def _choice(tables: Tables) -> Decision:
    links = {row["feature"]: linked(row) for row in of_all_rows(tables["features"])}
    paths = steps_by_method(tables)
    chosen = {method: names_of(r for r in steps if r["helps"]) for method, steps in paths.items()}
    if not any(chosen.values()):
        return Decision("care", "Select", say("No choice of features clearly helps."))

    def shown(names: list[str]) -> Sentence:
        return listed((links.get(name) or named(name) for name in names), 12)

    first, *others = chosen.values()
    if not others:
        lead = say("Use {}: {}.", counted(len(first), "feature"), shown(first))
        return Decision(
            "good", "Select", lead, [_outcome(p, tables) for p in paths.values()], first
        )
    details = [
        say("{} chooses {}. {}", named(method), shown(names), _outcome(paths[method], tables))
        if names
        else say("{} finds none that clearly helps.", named(method))
        for method, names in chosen.items()
    ]
    if agreed := [name for name in first if all(name in other for other in others)]:
        methods = f"All {len(chosen)}" if others[1:] else "Both"
        lead = say("{} methods choose {}.", methods, shown(agreed))
        return Decision("good", "Select", lead, details, agreed)
    return Decision("care", "Select", say("No feature is chosen by every method."), details)


def _outcome(steps: list[Row], tables: Tables) -> Sentence:
    last = [row for row in steps if row["helps"]][-1]
    subject = "Together they remove" if last["step"] > 1 else "It removes"
    after = ", and the last step still helps"
    if rest := len(steps) - last["step"]:
        after = f"; {counted(rest, 'more feature')} brought no clear gain"
    where = held_out(last["gain_basis"], tables)
    return say("{} {} of the error on {}{}.", subject, percent(last["gain"]), where, after)
