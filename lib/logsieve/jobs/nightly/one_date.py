"""One night, from top to bottom: scan the day, merge its window, raise alerts, and store it all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from logsieve.errors import EmptyInput, counted, listing
from logsieve.jobs.evaluate.main import gather
from logsieve.jobs.nightly.alerts import Alert, alerts_of
from logsieve.jobs.nightly.day_plan import described, plan_day, shaping_settings
from logsieve.jobs.nightly.gauges import day_gauges
from logsieve.jobs.nightly.history import History
from logsieve.jobs.nightly.options import NightlySettings
from logsieve.jobs.nightly.schema_drift import column_alerts
from logsieve.jobs.nightly.state_files import ToStateFiles
from logsieve.jobs.nightly.tables import TABLES
from logsieve.jobs.nightly.window import Window
from logsieve.jobs.result import Result
from logsieve.jobs.run import Outcome, Run
from logsieve.jobs.screen.scans import with_baseline
from logsieve.measures.value import Undefined
from logsieve.state.day import Day
from logsieve.state.segments import WHOLE
from logsieve.store.days import DayStore


@dataclass(frozen=True)
class Night:
    run: Run
    settings: NightlySettings
    store: DayStore
    date: date

    def stored(self, directory: str) -> Result | None:
        """Nothing if the day has no rows."""
        run, settings = self.run, self.settings
        history = History(self.store, settings, self.date)
        job = plan_day(run, settings, str(self.date), history.names)
        shaping = shaping_settings(run, settings, job)
        earlier = history.made_with(shaping, run.warnings)
        if settings.baseline:
            job = replace(job, screen=with_baseline(run, job.screen, settings.baseline))

        sink = ToStateFiles(self.store.location(directory))
        try:
            shards = run.scan(job, "scan", sink, doing=f"Scanning {self.date}").results
        except EmptyInput:
            return None
        day, target = described(
            job,
            shards,
            date=str(self.date),
            settings=shaping,
            files=self.store.scanned_files(directory),
            names=list(dict.fromkeys([*run.log.names, *history.names])),
        )
        days = [one for one in earlier if one.date in history.window]
        window = Window(job, settings, [*days, self.store.located(directory, day)], earlier)
        outcome, gauges = window.measured(run, next((s.sample for s in shards if s.sample), None))

        found = {}
        if job.evaluation:
            found = gather(job.evaluation, [s.evaluation for s in shards if s.evaluation])
        metrics = {name: segments[WHOLE].metrics for name, segments in found.items()}
        gauges = history.as_first_seen(shaping) or day_gauges(day, target, metrics) + gauges
        day, outcome = self._judged(replace(day, gauges=gauges), earlier, outcome)
        outcome = self._with_record(outcome, window, history)
        result = Result(run.tables([outcome], TABLES), run.spark)
        with run.step("write"):
            self.store.commit(directory, day, result.tables)
        return result

    def _judged(self, day: Day, earlier: Sequence[Day], outcome: Outcome) -> tuple[Day, Outcome]:
        """An integer is measured both ways, and judged the way that the window reads it."""
        whole = [row for row in outcome.tables["features"] if row["segment"] is None]
        kinds = {row["feature"]: row["kind"] for row in whole}
        shown = [g for g in day.gauges if g.kind in (None, kinds.get(g.feature))]
        raised = alerts_of(shown, earlier)
        alerts = _gaps(day, earlier) + column_alerts(day, earlier) + list(raised.values())
        alerted = {(gauge.measure, gauge.feature, gauge.model) for gauge in raised}
        gauges = [
            replace(g, alerted=(g.measure, g.feature, g.model) in alerted) for g in day.gauges
        ]

        psi = {gauge.feature: gauge.value for gauge in shown if gauge.measure == "psi"}
        for row in outcome.tables["features"]:
            known = psi.get(row["feature"], Undefined("no_earlier_day"))
            row["psi"] = known if row["segment"] is None else Undefined("segment")
        wanted = set(self.settings.fail_on)
        failed_on = {a.alert for a in alerts if "any" in wanted or a.alert in wanted}
        daily = [
            {"feature": g.feature, "model": g.model, "measure": g.measure, "value": g.value}
            for g in shown
        ]
        tables = {"alerts": [vars(a) for a in alerts], "daily": daily}
        record = {**outcome.record, "failed_on": sorted(failed_on)}
        outcome = replace(outcome, tables={**outcome.tables, **tables}, record=record)
        return replace(day, gauges=gauges), outcome

    def _with_record(self, outcome: Outcome, window: Window, history: History) -> Outcome:
        dates = [day.date for day in window.days]
        missing = [date for date in history.window if date not in dates]
        warnings = list(outcome.warnings)
        if missing:
            gaps = [date for date in missing if date > dates[0]]
            which = listing(gaps) if gaps else f"the days before {dates[0]}"
            held = f"{counted(len(dates), 'day')} of {len(history.window)}"
            warnings.insert(0, f"The window rests on {held}: nothing is stored of {which}.")
        record = {**outcome.record, "dates": dates, "missing_dates": missing}
        record["history_days"] = len(window.earlier)
        return replace(outcome, record=record, warnings=warnings)


def _gaps(day: Day, earlier: Sequence[Day]) -> list[Alert]:
    """Raised once, on the first night after them."""
    if not earlier:
        return []
    first = date.fromisoformat(earlier[-1].date) + timedelta(1)
    last = date.fromisoformat(day.date) - timedelta(1)
    span = str(first) if first == last else f"{first}..{last}"
    why = f"Nothing is stored of {span}. Once its log is there, run --date {span}."
    return [Alert("missing_day", why, value=(last - first).days + 1, expected=0)] * (first <= last)
