"""The options that make some candidates: for a scan of the search, and as OUT/transforms.yaml.

Both come from one place, so the file gives the columns that were tested.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from logsieve.computed.enriching import enriched, with_missing
from logsieve.computed.histories import KeptRows
from logsieve.jobs.discover.candidates import UNWRITABLE, Candidate, quoted
from logsieve.jobs.discover.options import DiscoverSettings
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.options.enriching import Enriching
from logsieve.options.log import Reading, RecipeSettings, Rows
from logsieve.redaction import redacted
from logsieve.sources.log import Log
from logsieve.state.segments import WHOLE

_HEADING = """\
# The features that `logsieve discover` found. To leave one out, remove it from `columns`.
# logsieve transform fit INPUT... --config FILE --out FITTED
"""


@dataclass
class Recipe:
    settings: DiscoverSettings
    # The log with the user's own joins and derived columns, before --where.
    whole: Log
    _named: dict[str, Candidate] = field(default_factory=dict)

    def can_add(self, candidate: Candidate) -> bool:
        """Whether its name, and those of its parts, are not those of other columns."""
        for one in candidate.with_parts():
            if one.is_scanned or one.op:
                is_own = self._named.setdefault(one.name.casefold(), one) == one
                if not is_own or self.whole.matching(one.name) or not is_writable(one):
                    return False
        return True

    def label_sql(self, found: LabelFindings) -> str:
        """Return SQL for the number that a history adds up, which is null without a label."""
        [(roles, _)], target = found.job.labels, found.scales[WHOLE].target
        label = quoted(roles.label.name)
        if roles.impressions:
            return f"{label} / nullif({quoted(roles.impressions.name)}, 0)"
        if target.task == "continuous" or target.classes == ["0", "1"]:
            return f"CAST({label} AS double)"
        positive = target.classes[1].replace("\\", "\\\\").replace("'", "\\'")
        if roles.label.type in ("integer", "float") and _is_number(positive):
            return f"CAST({label} = {positive} AS double)"
        return f"CAST(lower(trim(CAST({label} AS string))) = '{positive.lower()}' AS double)"

    def log(self, candidates: Sequence[Candidate], kept: KeptRows) -> Log:
        """Return the whole log with these columns, which only the `kept` rows can be asked for."""
        shared = {*Rows.model_fields, *Enriching.model_fields, "reader"} - {"join"}
        options = self.settings.model_dump(include=shared, exclude_defaults=True)
        options |= _computed(candidates) | {"time": self.whole.time_names[0]}
        options["categorical"] += self.settings.categorical
        log = enriched(self.whole, RecipeSettings(**options), kept)
        return with_missing(log, self.settings.missing)

    def document(self, features: Sequence[Candidate]) -> str:
        """Return the configuration for `transform fit`."""
        settings, parts = self.settings, _with_parts(features)
        has_history = any(one.key is not None for one in parts)
        needs_label = has_history or any(one.op == "target" for one in parts)
        shared = {*Reading.model_fields, "join", "categorical"}
        shared |= {*Rows.model_fields, "unit"} if needs_label else set()
        shared |= {*Enriching.model_fields} if has_history else set()
        options = settings.model_dump(include=shared, exclude_defaults=True)
        options |= {"join": redacted(options["join"])} if "join" in options else {}
        # The fit must not look for the time again, in an input that may have other columns.
        options["time"] = next(iter(self.whole.time_names), "none")
        for name, values in _computed(features).items():
            options[name] = list(dict.fromkeys([*options.get(name, []), *values]))
        steps = [
            {"op": one.op, "columns": [part.name for part in one.parts], "name": one.name}
            | ({"operator": one.operator} if one.operator else {})
            for one in parts
            if one.op
        ]
        options |= {"transforms": steps, "columns": [one.name for one in features]}
        kept = {name: value for name, value in options.items() if value != []}
        return _HEADING + yaml.safe_dump(kept, allow_unicode=True, sort_keys=False, width=1_000)


def _computed(candidates: Iterable[Candidate]) -> dict[str, list[str]]:
    """Return the options that add the candidates' histories and derived columns."""
    parts = _with_parts(candidates)
    histories = [one for one in parts if one.history]
    # A rate's prior and a gap reach as far back as the longest window, so `all` is always there.
    windows = ["all", *(one.window for one in histories)] if histories else []
    options: dict[str, Any] = {
        "history": (one.history for one in histories),
        "history_window": windows,
        "derive": (f"{one.name}={one.sql}" for one in parts if one.sql),
        # Also for a category: in a text file, its first values may all look like numbers.
        "categorical": (one.parts[0].name for one in histories if one.family == "distinct"),
    }
    return {name: list(dict.fromkeys(values)) for name, values in options.items()}


def is_writable(candidate: Candidate) -> bool:
    """Whether the options can name the columns that it reads, and the one that it adds."""
    names = [candidate.name, *(part.name for part in candidate.parts)]
    if candidate.op:
        return not any("{column}" in name for name in names)
    return not any(map(UNWRITABLE.search, names))


def _with_parts(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list(dict.fromkeys(one for candidate in candidates for one in candidate.with_parts()))


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdecimal()
