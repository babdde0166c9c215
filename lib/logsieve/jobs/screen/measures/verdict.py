"""Ranks a segment's features, and gives each a verdict with its reason in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from logsieve.errors import counted, percent
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.options import Verdicts
from logsieve.measures.value import IN_THE_MODEL

# With this many levels, a category may name users or moments, whose gain does not last.
_MANY_LEVELS = 100
# A straight line explains about r²/2 nats. Below this share of `mi_adjusted`, it misses the signal.
_STRAIGHT = 0.25
_OF_LITTLE_USE_ALONE = ("noise", IN_THE_MODEL, "sparse", "weak")
ID_OF_TIME = "only tells when a row was logged, and later rows lie beyond its values."
_CHECK = "Check that it is known before the label is."


@dataclass(frozen=True)
class Verdict:
    word: str
    why: str
    redundant_with: str | None = None
    # Why its gain may not be what it seems. This sentence is also part of `why`.
    caveat: str | None = None


def ranked(findings: Iterable[Findings]) -> list[Findings]:
    """Sort by gain. It is rounded, so that the order of sums cannot swap two equal features."""
    return sorted(
        findings,
        key=lambda f: (-round(f.share, 12), f.is_constant, bool(f.feature.parents), f.name),
    )


def shortlist(
    findings: Sequence[Findings], pairs: Pairs | None, thresholds: Verdicts
) -> list[tuple[Findings, Verdict]]:
    """Return the features by rank, each with the verdict of the first rule that matches."""
    by_name = {found.name: found for found in findings}
    judged, originals = [], list[int]()
    for found in ranked(_with_parent(found, by_name) for found in findings):
        verdict = _without_merit(found, pairs, thresholds)
        if found.parent:
            # A cross resembles its parents by design, so it is compared with them alone.
            verdict = verdict or _against_parent(found, found.parent, thresholds)
        elif not verdict and pairs and found.name in pairs.place:
            if twin := pairs.twin(pairs.place[found.name], originals, thresholds.redundant_from):
                name, measure, value = twin
                why = f"It repeats {name} ({measure} = {value:.2f})."
                verdict = Verdict("redundant", why, name)
            else:
                originals.append(pairs.place[found.name])
        verdict = verdict or _on_merit(found, thresholds)
        caveat = _caveat(found) if verdict.word in ("keep", "weak", "suspect") else None
        why = " ".join(filter(None, (verdict.why, caveat))) + _remarks(found)
        judged.append((found, replace(verdict, why=why, caveat=caveat)))
    return judged


def with_needed_parents(
    judged: Sequence[tuple[Findings, Verdict]], searched: Mapping[tuple[str, str], float]
) -> list[tuple[Findings, Verdict]]:
    """Mark as `needed` the features that are worth keeping only as parts of a cross.

    `searched` gives the gain of each pair that --search-crosses found, best first.
    """
    verdicts = {found.name: verdict for found, verdict in judged}
    crosses = {f.name: [c.name for c in f.feature.parents] for f, _ in judged if f.feature.parents}

    def need(parents: Iterable[str], replaced: Sequence[str], reason: str) -> None:
        for name in parents:
            if (alone := verdicts.get(name)) and alone.word in replaced:
                why = f"{reason} By itself it is {alone.word}: {alone.why}"
                verdicts[name] = replace(alone, word="needed", why=why)

    # A pair that was also named is judged on all rows, which outweighs the sample. And since the
    # search holds out no units, it cannot clear an unstable feature.
    named = {frozenset(parents) for parents in crosses.values()}
    for (a, b), gain in searched.items():
        if frozenset((a, b)) not in named and "suspect" not in (verdicts[a].word, verdicts[b].word):
            reason = f"The cross {a}*{b} needs it, and adds {percent(gain)} in the sample."
            need((a, b), _OF_LITTLE_USE_ALONE, reason)
    for found, _ in judged:
        if found.name in crosses and verdicts[found.name].word in ("keep", "needed"):
            reason = f"The cross {found.name} needs it, and gains {percent(found.share)}."
            need(crosses[found.name], (*_OF_LITTLE_USE_ALONE, "unstable", "redundant"), reason)
    return [(found, verdicts[found.name]) for found, _ in judged]


def _with_parent(found: Findings, by_name: dict[str, Findings]) -> Findings:
    parents = ranked(by_name[c.name] for c in found.feature.parents if c.name in by_name)
    return replace(found, parent=parents[0]) if parents else found


def marks_position(found: Findings, pairs: Pairs | None) -> bool:
    """Whether a feature only says where in the log a row lies, which no later row can share."""
    return _is_row_number(found, pairs) or (found.gains.stretches > 1 and not found.is_unique)


def ids_of_time(findings: Sequence[Findings], pairs: Pairs) -> set[str]:
    """Name the features that only tell when a row was logged, and the crosses made with them."""
    ids = {
        found.name
        for found in findings
        if marks_position(found, pairs) or (found.number and found.number.gains.stretches > 1)
    }
    return ids | {f.name for f in findings if any(one.name in ids for one in f.feature.parents)}


def _is_row_number(found: Findings, pairs: Pairs | None) -> bool:
    if pairs and found.name in pairs.place:
        return pairs.follows_rows(found.name)
    # With no sample, the order of the rows is unknown, but a row number leaves no gaps.
    if not (found.number and found.category and found.is_unique):
        return False
    return bool(found.measures["max"] - found.measures["min"] < found.category.values)


def _where(found: Findings) -> str:
    rules = found.scale.rules
    places = {"units": f" on unseen {rules.units}", "time": f" on later {rules.periods}"}
    return places.get(found.gains.deciding.basis, "")


def _without_merit(found: Findings, pairs: Pairs | None, thresholds: Verdicts) -> Verdict | None:
    """Try the rules that need no look at other features."""
    if found.is_constant:
        why = "Every row has the same value." if found.coverage else "It is always missing."
        return Verdict("constant", why)
    if found.knows_label:
        why = "It leaks: --derive ties it to the label of its own row or of a later one."
        return Verdict("suspect", why)
    if leak := _leak(found, thresholds):
        return Verdict("suspect", f"{leak} {_CHECK}")
    by_rows, held_out = found.gains.deciding_by_rows, found.gains.deciding
    if max(by_rows.evidence, held_out.evidence) <= thresholds.noise_nats:
        if found.coverage < thresholds.sparse_coverage:
            why = f"Present in only {percent(found.coverage)} of rows, with no clear gain."
            return Verdict("sparse", why)
        if found.is_coarse:
            return Verdict("weak", "No clear gain.")
        return _without_gain(found, thresholds)
    gains = f"It gains {percent(by_rows.share)} by row, but"
    if _is_row_number(found, pairs):
        why = "it is unique and follows the order of the rows, as a row number does"
        return Verdict("unstable", f"{gains} {why}. Later rows lie beyond its values.")
    if marks_position(found, pairs):
        why = "each of its values belongs to one stretch of time, which later rows lie beyond"
        return Verdict("unstable", f"{gains} {why}.")
    # By row, a feature also gains by telling which day it is. What holds later is worth having.
    holds = held_out.evidence > thresholds.noise_nats and held_out.share >= thresholds.weak_gain
    if held_out.share < thresholds.unstable_share * by_rows.share and not (
        holds and held_out.basis == "time"
    ):
        return Verdict("unstable", f"{gains} {percent(held_out.share)}{_where(found)}.")
    if found.missing_with_label:
        rows = counted(found.missing_with_label, "row")
        why = f"It is missing only where the label is ({rows}), as an outcome would be."
        return Verdict("suspect", f"{why} {_CHECK}")
    return None


def _against_parent(found: Findings, parent: Findings, thresholds: Verdicts) -> Verdict | None:
    """Credit a cross only with what it adds to its better parent."""
    own, lift = found.gains.deciding, found.share - parent.share
    if lift <= 0 or own.evidence * lift <= thresholds.noise_nats * abs(own.share):
        against = f"{percent(own.share)} against {percent(parent.share)}"
        why = f"It adds nothing clear to its parent {parent.name} ({against})."
        return Verdict("redundant", why, parent.name)
    if lift < thresholds.weak_gain:
        return Verdict("weak", f"It adds only {percent(lift)} to its parent {parent.name}.")
    return None


def _on_merit(found: Findings, thresholds: Verdicts) -> Verdict:
    gain = found.gains.deciding
    removes = f"{percent(gain.share)} of {_loss(found)}{_where(found)}"
    if gain.evidence <= thresholds.noise_nats:
        return Verdict("weak", f"It gains by row, but not clearly{_where(found)}.")
    if gain.share < thresholds.weak_gain:
        why = f"The signal is real, but it removes only {removes}."
        return Verdict("weak", why + _encoding(found))
    why = f"Removes {removes}{_how(found)}.{_encoding(found)}"
    is_by_row = gain.basis == "rows" or (gain.basis, found.scale.rules.units) == ("units", "events")
    if is_by_row and found.kind == "category" and found.table.levels >= _MANY_LEVELS:
        why += (
            f" With {found.measures['levels']:,} levels, that may not carry over to new users "
            "or later days: check with --unit or --time."
        )
    return Verdict("keep", why)


def _loss(found: Findings) -> str:
    rules = found.scale.rules
    squared = found.target.task == "continuous" or (rules.has_groups and not rules.has_baseline)
    loss = "the baseline's" if rules.has_baseline else "the"
    loss += " squared error" if squared else " log loss"
    return f"{loss} within groups" if rules.has_groups else loss


def _how(found: Findings) -> str:
    if parent := found.parent:
        return f", against {percent(parent.share)} for its parent {parent.name}"
    if found.kind == "category":
        return ", when its integers are read as categories" if found.number else ""
    r, best = found.measures["pearson"], found.measures["pearson_transformed"]
    is_straight = (
        isinstance(best, float) and best**2 / 2 >= _STRAIGHT * found.measures["mi_adjusted"]
    )
    if isinstance(r, float) and is_straight and abs(best) > abs(r) + 0.02:
        r, best = (round(value, 2) + 0.0 for value in (r, best))  # Never -0.00.
        return f"; r goes from {r:.2f} to {best:.2f} with {found.measures['best_transform']}"
    return ""


def _encoding(found: Findings) -> str:
    """Name the encoding that a gain assumes, where the raw column would not deliver it."""
    if found.kind == "category" and found.table.levels >= _MANY_LEVELS:
        return (
            " That assumes target encoding (each level's shrunk label rate in other rows); given "
            "as a raw id, it may make a model worse."
        )
    r, mi = found.measures["pearson_transformed"], found.measures["mi_adjusted"]
    if found.kind == "number" and isinstance(r, float) and r * r / 2 < _STRAIGHT * mi:
        # Ids that are few enough to get a bucket each tie with the number, and so count as one.
        may_be_id = found.category and found.category.values >= _MANY_LEVELS
        encoding = "buckets, or target encoding if it is an id" if may_be_id else "buckets"
        return f" That assumes {encoding}; a straight line catches little of it."
    return ""


def _leak(found: Findings, thresholds: Verdicts) -> str | None:
    target, gain, pure_share = found.target, found.measures["gain"], found.summary.pure_share
    if gain >= thresholds.suspect_gain:
        loss = "squared error" if target.task == "continuous" else "loss"
        return f"Alone it removes {percent(gain)} of the {loss}, which suggests a leak."
    if pure_share >= thresholds.suspect_share:
        rarer = target.classes[1] if target.shares[1] <= target.shares[0] else target.classes[0]
        held = f"{percent(pure_share)} of class {rarer}"
        return f"Values that almost never occur with the other class hold {held}."
    return None


def _without_gain(found: Findings, thresholds: Verdicts) -> Verdict:
    alone, rules = found.gains.views["alone"][0], found.scale.rules
    if alone.evidence > thresholds.noise_nats:
        why = f"Alone it gains {percent(alone.share)} by row, but it says nothing"
        if rules.has_baseline:
            return Verdict(IN_THE_MODEL, f"{why} that the baseline does not know.")
        return Verdict("noise", f"{why} within its group.")
    rows = found.target.totals["rows"].sum()
    if found.category and found.category.values > max(rows * found.coverage / 2, 2):
        seen = f"{counted(found.category.values, 'value')} in {counted(rows, 'row')}"
        return Verdict("noise", f"It looks like an id: {seen}, and no gain on other rows.")
    return Verdict("noise", f"It gains no more than chance would on {counted(rows, 'row')}.")


def _caveat(found: Findings) -> str | None:
    if found.time_unit and "time" not in found.scale.rules.held_out:
        return (
            "It is a time. If it is the event's own, name it with --time: later rows lie beyond it."
        )
    return found.caveat


def _remarks(found: Findings) -> str:
    """Return what the user should know, whatever the verdict."""
    remarks = ""
    if found.is_coarse:
        remarks += " Many of its values lie too close together to tell apart, so it may gain more."
    if found.inferred.note:
        remarks += f" It {found.inferred.note}"
    return remarks
