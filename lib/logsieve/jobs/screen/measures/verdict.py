"""One word for each feature, and the reason in plain words."""

from __future__ import annotations

from dataclasses import dataclass

from logsieve.errors import counted, percent
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.measures.gain_scale import GainScale

# From here on, a category's levels may be users or moments, whose gain does not last.
_MANY_LEVELS = 100
_WHERE = {"rows": "", "units": " on unseen units", "time": " on later days"}


@dataclass(frozen=True)
class Thresholds:
    suspect_gain: float
    suspect_share: float
    sparse_coverage: float
    noise_nats: float
    unstable_share: float
    redundant_from: float
    weak_gain: float


@dataclass(frozen=True)
class Judge:
    """The rules are tried in the order of these methods, and the first that matches wins."""

    scale: GainScale
    thresholds: Thresholds

    def without_merit(self, found: Findings) -> tuple[str, str] | None:
        """The verdicts that need no look at other features."""
        thresholds, coverage = self.thresholds, found.measures["coverage"]
        if found.table.levels < 2:
            return (
                "constant",
                "Every row has the same value." if coverage else "It is always missing.",
            )
        if leak := self._leak(found):
            return "suspect", f"{leak} Check that it is known before the label is."
        by_rows, held_out = found.gains.deciding_by_rows, found.gains.deciding
        is_clear = max(by_rows.evidence, held_out.evidence) > thresholds.noise_nats
        if coverage < thresholds.sparse_coverage and not is_clear:
            return "sparse", f"Present in only {percent(coverage)} of rows, with no clear gain."
        if not is_clear:
            return ("weak", "No clear gain.") if found.is_coarse else ("noise", self._noise(found))
        if held_out.share < thresholds.unstable_share * by_rows.share:
            where = f"{percent(held_out.share)}{_WHERE[held_out.basis]}"
            return "unstable", f"It gains {percent(by_rows.share)} by row, but {where}."
        return None

    def against_parent(self, found: Findings, parent: Findings) -> tuple[str, str] | None:
        """A cross earns only what it adds to its better parent."""
        own, inherited = found.gains.deciding, parent.gains.deciding
        lift = own.share - inherited.share
        if lift <= 0 or own.evidence * lift <= self.thresholds.noise_nats * abs(own.share):
            against = f"{percent(own.share)} against {percent(inherited.share)}"
            return "redundant", f"It adds nothing clear to its parent {parent.name} ({against})."
        if lift < self.thresholds.weak_gain:
            return "weak", f"It adds only {percent(lift)} to its parent {parent.name}."
        return None

    def on_merit(self, found: Findings, parent: Findings | None) -> tuple[str, str]:
        gain = found.gains.deciding
        removes = f"{percent(gain.share)} of {self._loss}{_WHERE[gain.basis]}"
        if gain.evidence <= self.thresholds.noise_nats:
            return "weak", f"It gains by row, but not clearly{_WHERE[gain.basis]}."
        if gain.share < self.thresholds.weak_gain:
            return "weak", f"The signal is real, but it removes only {removes}."
        how = _how(found)
        if parent:
            how = f", against {percent(parent.gains.deciding.share)} for its parent {parent.name}"
        why = f"Removes {removes}{how}."
        if gain.basis == "rows" and found.kind == "category" and found.table.levels >= _MANY_LEVELS:
            why += (
                f" With {found.measures['levels']:,} levels, that may not carry over to new users "
                "or later days: check with --unit or --time."
            )
        return "keep", why

    @property
    def _loss(self) -> str:
        rules, is_continuous = self.scale.rules, self.scale.target.task == "continuous"
        squared = is_continuous or (rules.has_groups and not rules.has_baseline)
        loss = "the baseline's" if rules.has_baseline else "the"
        loss += " squared error" if squared else " log loss"
        return loss + " within groups" * rules.has_groups

    def _leak(self, found: Findings) -> str | None:
        target, gain = self.scale.target, found.measures["gain"]
        if gain >= self.thresholds.suspect_gain:
            loss = "squared error" if target.task == "continuous" else "loss"
            return f"Alone it removes {percent(gain)} of the {loss}, which suggests a leak."
        if found.pure_share >= self.thresholds.suspect_share:
            rarer = target.classes[int(target.shares[1] <= target.shares[0])]
            held = f"{percent(found.pure_share)} of class {rarer}"
            return f"Values that almost never occur with the other class hold {held}."
        return None

    def _noise(self, found: Findings) -> str:
        alone, rules = found.gains.views["alone"][0], self.scale.rules
        if alone.evidence > self.thresholds.noise_nats:
            beyond = "that the baseline does not know" if rules.has_baseline else "within its group"
            return f"Alone it gains {percent(alone.share)} by row, but it says nothing {beyond}."
        rows = self.scale.target.totals["rows"].sum()
        if found.category and found.category.values > max(rows * found.measures["coverage"] / 2, 2):
            seen = f"{counted(found.category.values, 'value')} in {counted(rows, 'row')}"
            return f"It looks like an id: {seen}, and no gain on other rows."
        return f"It gains no more than chance would on {counted(rows, 'row')}."


def remarks(found: Findings) -> str:
    """What the user should know, whatever the verdict."""
    coarse = " Many of its values lie too close together to tell apart, so it may gain more."
    return coarse * found.is_coarse + (f" It {found.inferred.note}" if found.inferred.note else "")


def _how(found: Findings) -> str:
    if found.kind == "category":
        return ", when its integers are read as categories" if found.number else ""
    r, best = found.measures["pearson"], found.measures["pearson_transformed"]
    if isinstance(r, float) and isinstance(best, float) and abs(best) > abs(r) + 0.02:
        r, best = (round(value, 2) + 0.0 for value in (r, best))  # Never -0.00.
        return f"; r goes from {r:.2f} to {best:.2f} with {found.measures['best_transform']}"
    return ""
