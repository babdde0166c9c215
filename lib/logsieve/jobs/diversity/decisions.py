"""The decision on an ensemble: what to blend."""

from collections.abc import Iterator

from logsieve.errors import counted, percent
from logsieve.report.decision import Decision, Row, Sentence, listed, named, names_of, say
from logsieve.report.text import Tables, of_all_rows

_NOTABLE_GAIN = 0.01


def decide(tables: Tables) -> Iterator[Decision]:
    whole = {row["measure"]: row["value"] for row in of_all_rows(tables["diversity"])}
    details = []
    if whole.get("mean_accuracy") is not None:
        vote, mean = percent(whole["majority_vote_accuracy"]), percent(whole["mean_accuracy"])
        votes = "The majority vote is right on {} of rows, and the average model on {}."
        details.append(say(votes, vote, mean))
    if rows := tables["blend"].to_pylist():
        yield _blend(rows, "dates" in tables["runs"].column_names, details)
        return
    rows = [row for row in of_all_rows(tables["diversity_pairs"]) if row["basis"] == "prediction"]
    best = max(rows, key=lambda row: row["disagreement"] or 0, default=None)
    if best and best["disagreement"] is not None:
        pair = [best["model_a"], best["model_b"]]
        most, share = " most" if len(rows) > 1 else "", percent(best["disagreement"])
        lead = say("{} disagree{}: on {} of rows.", listed(map(named, pair)), most, share)
        yield Decision("plain", "Blend", lead, details, pair)


def _blend(rows: list[Row], is_nightly: bool, details: list[Sentence]) -> Decision:
    first, used = rows[0], [row for row in rows if row["weight"]]
    gain = say(
        "The best blend removes {} (95% interval {} to {}) of the best model’s loss, on {}{}.",
        *(percent(first[key]) for key in ("gain", "ci_low", "ci_high")),
        counted(first["rows"], "row"),
        " of the newest day" if is_nightly else "",
    )
    details, models = [gain, *details], names_of(used, "model")
    if used[1:]:
        best = min(rows, key=lambda row: row["loss"])
        losses = say(
            "The blend's held-out loss is {}, against {} for {} alone.",
            f"{first['blend_loss']:#.4g}",
            f"{best['loss']:#.4g}",
            named(best["model"]),
        )
        shares = listed(say("{} of {}", f"{r['weight']:.0%}", named(r["model"])) for r in used)
        return Decision("good", "Blend", say("Blend {}.", shares), [losses, *details], models)
    # One model may be advised only because the blend's interval is wide.
    if first["gain"] > 0 and first["ci_high"] > _NOTABLE_GAIN:
        lead = say("These rows cannot tell whether a blend beats {} alone.", named(first["model"]))
        return Decision("care", "Blend", lead, details, models)
    lead = say("One model is enough: {}.", named(first["model"]))
    return Decision("plain", "Blend", lead, details, models)
