"""One night, from top to bottom: scan the day, merge its window, raise alerts, and store it all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

from logsieve.errors import EmptyInput, InputError, counted, listing
from logsieve.jobs.diversity.main import plan_ensemble, why_no_ensemble
from logsieve.jobs.evaluate.main import gather, plan_evaluation
from logsieve.jobs.nightly.alerts import alerts_of, change_alerts, label_alert
from logsieve.jobs.nightly.causes import Causes
from logsieve.jobs.nightly.day_task import DayPlan, DaySummary, absent_weights
from logsieve.jobs.nightly.diagnosing import diagnose_command
from logsieve.jobs.nightly.earlier_days import EarlierDays, shaping_settings, with_same_classes
from logsieve.jobs.nightly.gauges import day_gauges, model_gauges, series_of
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.nightly.state_files import ToStateFiles
from logsieve.jobs.nightly.tables import TABLES
from logsieve.jobs.nightly.window import Window
from logsieve.jobs.result import Result
from logsieve.jobs.run import Outcome, Run
from logsieve.jobs.screen.scans import plan_screen, with_baseline
from logsieve.measures.jackknife import BLOCKS
from logsieve.measures.value import Undefined
from logsieve.sources.features import reading_warnings
from logsieve.sources.roles import choose_labels, expand
from logsieve.state.day import LEAST_DAYS, Day, Gauge
from logsieve.store.days import DayStore

# A label's stored days, the settings that shape its states, and the earlier days that share those.
_Past = tuple[EarlierDays, dict[str, Any], list[Day]]
_DAILY = ("segment", "feature", "model", "measure", "value")


@dataclass(frozen=True)
class Night:
    run: Run
    data: Any
    settings: NightlySettings
    store: DayStore
    date: date

    def stored(self, directory: str) -> Result | None:
        """Store the day and its window's tables in `directory`. Return None if it has no rows."""
        run, settings = self.run, self.settings
        time = next(iter(run.log.time_names), None)
        plan = self._plan(EarlierDays(self.store, settings, self.date).names)
        names = [rules.name for _, rules in plan.screen.labels]
        pasts = [
            self._past(plan.of_label(at), [name, *names], time) for at, name in enumerate(names)
        ]
        if settings.baseline:
            plan = replace(plan, screen=with_baseline(run, plan.screen, settings.baseline))

        sink = ToStateFiles(self.store.location(directory))
        try:
            shards = run.scan(plan.job, "scan", sink, doing=f"Scanning {self.date}").results
        except EmptyInput:
            return None
        found = [
            self._of_label(
                plan.of_label(at), [shard.parts[at] for shard in shards], past, directory
            )
            for at, past in enumerate(pasts)
        ]
        first, *others = (day for day, _ in found)
        result = Result(run.tables([outcome for _, outcome in found], TABLES), run.spark)
        with run.step("write", "Writing the tables"):
            self.store.commit(directory, replace(first, other_labels=others), result.tables)
        return result

    def _past(self, plan: DayPlan, labels: Sequence[str], time: str | None) -> _Past:
        before = EarlierDays(self.store, self.settings, self.date, labels)
        shaping = shaping_settings(self.run.log, self.settings, plan, time)
        shaping |= before.side_tables(self.run.log, time)
        earlier = before.mergeable_days(shaping, self.run.warnings)
        if plan.screen.labels[0][0].label.is_float32:
            earlier = [day.with_labels_as_written() for day in earlier]
        return before, shaping, earlier

    def _of_label(
        self, plan: DayPlan, shards: Sequence[DaySummary], past: _Past, directory: str
    ) -> tuple[Day, Outcome]:
        (before, shaping, stored), run = past, self.run
        names = list(dict.fromkeys([*run.log.names, *before.names]))
        files = self.store.scanned_files(directory, plan.part)
        day, target = plan.describe(shards, shaping, files, names)
        earlier = with_same_classes(stored, day, self.settings)
        days = [one for one in earlier if one.date in before.window]
        window = Window(plan, self.settings, [*days, self.store.located(directory, day)], earlier)
        sample = next((shard.sample for shard in shards if shard.sample), None)
        outcome, drift = window.measure(
            run, sample, next((s.scores for s in shards if s.scores), None)
        )

        found = {f.name: (f, day.columns[f.name].found_type) for f in plan.screen.features}
        absent = {name: absent_weights(*own, shards, target) or {} for name, own in found.items()}
        gauges = day_gauges(day, target, absent, earlier)
        gauges += [
            Gauge("magnitude", own[0], own[1], name.partition(" ")[2], kind="number")
            for name, own in sorted(one for shard in shards for one in shard.magnitudes.items())
            if own
        ]
        if plan.evaluation:
            assessed = gather(plan.evaluation, [s.evaluation for s in shards if s.evaluation])
            for model, segments in assessed.items():
                gauges += model_gauges(day, model, segments)
        day = replace(day, gauges=before.original_gauges(shaping) or gauges + drift)
        day, outcome = self._with_alerts(day, stored, earlier, outcome)
        return day, _with_dates(outcome, window, before, stored)

    def _plan(self, known: Sequence[str]) -> DayPlan:
        """Plan the day's scan. Options may name `known` columns, which only earlier days had."""
        run, settings, time = self.run, self.settings, self.run.log.time
        run.record |= {"time": time and time.name, "time_why": run.log.time_why or None}
        # That time served --history and `asof`. The window holds out whole days by itself.
        run.log = log = replace(run.log, time_names=(), time_why="")
        [(_, first), *others] = choose_labels(log, settings)
        evaluation = ensemble = None
        not_features = []
        if of_models := settings.of_models:
            of_models = (
                of_models.model_copy(update={"label": [first.name]}) if others else of_models
            )
            evaluation = replace(plan_evaluation(log, of_models), blocks=BLOCKS)
            scores = [column for model in evaluation.scoring.models for column in model.columns]
            not_features = [c.name for c in (*scores, evaluation.unreturned, evaluation.group) if c]
            if settings.task != "ranking" and not why_no_ensemble(evaluation.scoring):
                threshold, classes = (settings.threshold or [0.5])[0], settings.class_names
                ensemble = plan_ensemble(
                    run, evaluation.scoring, evaluation.label, threshold, classes
                )

        date_column = settings.date_column or ""
        absent = [name for name in (date_column, *known) if not log.matching(name)]
        unusable = log.unusable | dict.fromkeys(absent, "is not in this day")
        run.log = log = replace(log, unusable=unusable)
        features = [n for n in expand(log, settings.features, "--features") if n not in absent]
        if settings.features and not features:
            raise InputError("--features names only columns that this day lacks.")
        crosses = [c for c in settings.cross if set(expand(log, c, "--cross")).isdisjoint(absent)]
        exclude = [*settings.exclude, date_column, *absent, *not_features]
        exclude += [time.name] if time and time.name not in features else []
        chosen = {"features": features, "exclude": exclude, "cross": crosses}
        narrowed = settings.model_copy(update={"group": None, "time": None, **chosen})
        run.warnings += reading_warnings(log, narrowed)
        screen = plan_screen(run, narrowed)
        return DayPlan(str(self.date), screen, evaluation, ensemble, settings.kept_levels)

    def _with_alerts(
        self, day: Day, stored: Sequence[Day], earlier: Sequence[Day], outcome: Outcome
    ) -> tuple[Day, Outcome]:
        """Mark the day's gauges that alert, and add `alerts`, `daily` and `features.psi`.

        `earlier` are those of the `stored` days whose label has this day's classes.
        """
        features = outcome.tables["features"]
        # An integer is measured as a number and as a category. Only the window's kind is shown.
        kinds = {row["feature"]: row["kind"] for row in features if row["segment"] is None}
        shown = [g for g in day.gauges if g.kind in (None, kinds.get(g.feature))]
        series = series_of(earlier) if len(earlier) >= LEAST_DAYS else {}
        alerts = change_alerts(day, stored) + alerts_of(shown, self.date, series)
        if stored and stored[-1].date not in [one.date for one in earlier]:
            alerts.insert(0, label_alert(stored[-1], day))
        alerted = {(a.measure, a.feature, a.model, a.segment) for a in alerts}
        gauges = [replace(g, alerted=(*g.series[:3], g.segment) in alerted) for g in day.gauges]

        psi = {(g.feature, g.segment): g.value for g in shown if g.measure == "psi"}
        for row in features:
            why = "no_earlier_day" if row["segment"] is None else "segment"
            row["psi"] = psi.get((row["feature"], row["segment"]), Undefined(why))
        wanted = set(self.settings.fail_on)
        failed_on = {a.alert for a in alerts if "any" in wanted or a.alert in wanted}
        daily = [{name: getattr(g, name) for name in _DAILY} for g in shown]
        scores = [column for columns in day.models.values() for column in columns]
        given = (self.data, self.settings, self.run.log, self.date, earlier, outcome.label)
        command = partial(diagnose_command, *given, scores=scores)
        alerts = Causes(day, shown, series, self.settings.segment_by, command).folded(alerts)
        tables = {**outcome.tables, "alerts": [vars(a) for a in alerts], "daily": daily}
        record = {**outcome.record, "failed_on": sorted(failed_on)}
        return replace(day, gauges=gauges), replace(outcome, tables=tables, record=record)


def _with_dates(
    outcome: Outcome, window: Window, before: EarlierDays, stored: Sequence[Day]
) -> Outcome:
    """Record which of the window's dates are stored, and warn of the others."""
    dates = [day.date for day in window.days]
    missing = [date for date in before.window if date not in dates]
    warnings = list(outcome.warnings)
    if recoded := [day.date for day in stored if day.date in missing]:
        warnings.insert(
            0, f"The label had other classes on {listing(recoded)}, which are left out."
        )
    if absent := [date for date in missing if date not in recoded]:
        first = min(dates + recoded)
        gaps = [date for date in absent if date > first]
        which = listing(gaps) if gaps else f"the days before {first}"
        count = f"{counted(len(dates), 'day')} of {len(before.window)}"
        warnings.insert(0, f"The window rests on {count}: nothing is stored of {which}.")
    record = {"dates": dates, "missing_dates": missing, "history_days": len(window.earlier)}
    return replace(outcome, record={**outcome.record, **record}, warnings=warnings)
