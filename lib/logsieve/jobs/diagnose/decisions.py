"""The decisions of a diagnosis: where the model does badly."""

from collections.abc import Iterator

from logsieve.report.decision import Decision, Span, named, say
from logsieve.report.text import Tables, setting

_MOST_SLICES = 3


def decide(tables: Tables) -> Iterator[Decision]:
    [whole], slices = tables["diagnosis"].to_pylist(), tables["slices"].to_pylist()
    model, against = named(whole["model"]), whole["against"]
    fault, details = say("is miscalibrated"), []
    if against == "baseline":
        baseline = named(setting(tables, against))
        fault, details = say("loses to {}", baseline), [say("The baseline is {}.", baseline)]
    elif against == "reference":
        reference = say("The reference is the rows where {}.", named(setting(tables, against)))
        fault, details = say("got worse"), [reference]
    for at, row in enumerate(slices):
        where = say("where {}", Span(row["slice"], is_name=True))
        lead = say("{} {} {}.", model, fault, "in all rows" if row["slice"] == "true" else where)
        if at < _MOST_SLICES:
            yield Decision("bad", "Slice", lead, [say("{}", row["why"])], [row["slice"]])
        else:
            details.append(say("{} {}", lead, row["why"]))
    if slices:
        rest = [row["slice"] for row in slices[_MOST_SLICES:]]
        yield Decision("plain", "Overall", say("{}", whole["why"]), details, rest, "slices")
    else:
        lead = say("{} does not do clearly badly in any slice.", model)
        details.insert(0, say("{}", whole["why"]))
        yield Decision("care" if whole["mix_feature"] else "good", "Clear", lead, details)
