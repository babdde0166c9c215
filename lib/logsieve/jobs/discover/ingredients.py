"""Screens the log, and sorts its columns into the model's, the keys, numbers and categories."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from logsieve.errors import InputError, counted, listing
from logsieve.jobs.ablate.scans import for_a_model
from logsieve.jobs.discover.candidates import UNWRITABLE, Candidate
from logsieve.jobs.discover.options import DiscoverSettings
from logsieve.jobs.run import Run
from logsieve.jobs.screen.measures.findings import Findings
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.verdict import ids_of_time, shortlist
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.screen.scans import features_in_use, plan_screen, scan_features
from logsieve.jobs.screen.task import ScreenJob
from logsieve.sources.roles import expand
from logsieve.state.segments import WHOLE

LEAST_ROWS = 500
_LEAST_OF_A_CLASS = 25
_UNUSABLE = ("suspect", "constant")
_MOST_KEYS = 32
# A key's values must repeat, so it has at most so many for each row.
_KEYS_A_ROW = 0.9
_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])(id|key|code|no|uid|uuid|sku))$|[a-z](Id|ID|Code|No)$")


@dataclass(frozen=True)
class Ingredients:
    # The features of the current model.
    in_use: list[Candidate]
    # What candidates are made of. An integer may be among all three.
    keys: list[Candidate]
    numbers: list[Candidate]
    categories: list[Candidate]
    # The keys that only name something, and so are no numbers.
    ids: list[Candidate]
    # Times other than the event's.
    times: list[Candidate]

    @property
    def columns(self) -> list[Candidate]:
        own = (*self.in_use, *self.keys, *self.numbers, *self.categories, *self.times)
        return list(dict.fromkeys(own))


def survey(run: Run, settings: DiscoverSettings) -> tuple[LabelFindings, Ingredients]:
    in_use = expand(run.log, settings.in_use, "--in-use")
    screen = settings.for_scan([*(settings.features or ["*"]), *in_use])
    job = _without_unusable(run, plan_screen(run, screen), settings)
    in_use = features_in_use(run, job, settings.in_use)
    [found] = scan_features(run, job, screen)
    _refuse_few_rows(found)
    assert found.sample
    by_name = {one.name: one for one in found.findings[WHOLE]}
    pairs = Pairs(found.sample, found.findings[WHOLE], found.scales[WHOLE].target, screen.buckets)
    verdicts = {one.name: v.word for one, v in shortlist(found.findings[WHOLE], None, screen)}
    of_time = ids_of_time(found.findings[WHOLE], pairs)
    if suspects := [name for name, word in verdicts.items() if word == "suspect"]:
        run.warnings.append(
            f"Nothing was built on {listing(suspects)}, where the screen suspects a leak. "
            "`logsieve screen` says why."
        )

    joined = {name: text for text, names in run.log.joined.items() for name in names}
    named = expand(run.log, settings.features or ["*"], "--features")
    # They stay in the log's order, since the screen's ranking has seen the rows of the test.
    findings = [by_name[feature.name] for feature in job.features]
    columns = {one.name: _column(one, one.name in joined) for one in findings}
    usable = [f for f in findings if f.name in named and verdicts[f.name] not in _UNUSABLE]
    times = [one for one in usable if one.time_unit]
    usable = [one for one in usable if not one.time_unit]
    levels = {one.name: _levels(one, pairs) for one in usable}
    ids = [one.name for one in usable if levels[one.name] and _is_id(one)]
    lasting = [
        one for one in usable if one.name not in of_time and (one.number or levels[one.name])
    ]
    keys = [one.name for one in usable if levels[one.name] and not UNWRITABLE.search(one.name)]
    keys.sort(key=lambda name: (name not in ids, -levels[name]))
    if not (settings.in_use or settings.baseline):
        in_use = [one.name for one in lasting if one.name not in joined]
    made = Ingredients(
        [columns[name] for name in in_use],
        [columns[name] for name in keys[:_MOST_KEYS]],
        [columns[one.name] for one in lasting if one.number and one.name not in ids],
        [columns[one.name] for one in lasting if one.category and levels[one.name]],
        [columns[name] for name in ids],
        [columns[one.name] for one in times if one.inferred.type == "time"],
    )
    if not (made.numbers or made.categories or run.log.periods):
        raise InputError(
            "No column is left to build on: each is constant, unique, a time or suspected of a "
            "leak. `logsieve screen` says which."
        )
    return found, made


def _without_unusable(run: Run, job: ScreenJob, settings: DiscoverSettings) -> ScreenJob:
    """Leave out what a model cannot take, and the time at which the label arrives."""
    arrival = run.log.find(settings.label_time, "--label-time").name if settings.label_time else ""
    job = replace(job, features=[one for one in job.features if one.name != arrival])
    if not (job := for_a_model(run, job, settings.in_use)).features:
        raise InputError(
            f"No column is left to build on. The input has {listing(run.log.names)}, and "
            "`discover` takes no list, vector or map. Make columns of their items with --derive."
        )
    return job


def _refuse_few_rows(found: LabelFindings) -> None:
    target, rows = found.scales[WHOLE].target, found.tally.rows_used
    if rows < LEAST_ROWS:
        raise InputError(
            f"The log has {counted(rows, 'usable row')}, and `discover` needs {LEAST_ROWS:,} to "
            "tell a lift from chance. Give more data, or use `screen`."
        )
    if target.task == "binary" and target.events.min() < _LEAST_OF_A_CLASS:
        rarer = int(target.events.argmin())
        raise InputError(
            f"The class {target.classes[rarer]!r} has {counted(int(target.events[rarer]), 'row')}, "
            f"and `discover` needs {_LEAST_OF_A_CLASS} to tell a lift from chance. Give more data."
        )


def _column(found: Findings, is_joined: bool) -> Candidate:
    if not is_joined:
        return Candidate(found.name, is_category=not found.number)
    meaning = f"the side table's {found.name}"
    return Candidate(found.name, "side table", meaning, is_category=not found.number)


def _levels(found: Findings, pairs: Pairs) -> int:
    """Count the values of a column of words or whole numbers. Return 0 if they hardly repeat."""
    if found.category:
        levels, rows = found.category.values, found.target.totals["rows"].sum() * found.coverage
        return levels if levels <= _KEYS_A_ROW * rows else 0
    # pandas writes integers as floats once one of them is missing.
    values = pairs.as_number(pairs.place[found.name])
    values = np.unique(values[np.isfinite(values)])
    return len(values) if _is_id(found) and (values == np.floor(values)).all() else 0


def _is_id(found: Findings) -> bool:
    return not found.number or bool(_NAMES_AN_ID.search(found.name))
