"""Deals the rows of a fit to folds or periods, and records them so that `apply` knows them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

from logsieve.engine.scan import known_causes
from logsieve.errors import InputError
from logsieve.jobs.periods import periods_of
from logsieve.jobs.run import Run
from logsieve.jobs.transform.held_out.identity import Identity, are_alike, key_of
from logsieve.jobs.transform.held_out.task import read_periods
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.pipeline import HeldOut
from logsieve.jobs.transform.sql.columns import ColumnBuilder
from logsieve.jobs.transform.vocabularies import Checkpoint
from logsieve.sources.log import Log
from logsieve.sources.sql.query import Query
from logsieve.state.periods import Periods

_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Dealt:
    """How the fit's rows were dealt. `rows` has each one's hashes and its fold."""

    held: HeldOut
    rows: DataFrame
    # For each fold, the folds that it learns from.
    sources: list[list[int]]
    dealer: Dealer

    def fold(self, builder: ColumnBuilder) -> str:
        return self.dealer.fold(builder.query)


@dataclass(frozen=True)
class Dealer:
    """Builds the SQL of a row's fold. A fold never tells the row's label."""

    log: Log
    held: HeldOut
    periods: Periods | None
    unit: str | None
    count: int
    seed: int
    # The periods that hold rows, ascending.
    known: tuple[float, ...] = ()

    def fold(self, query: Query) -> str:
        if self.periods:
            return query.search(self.known[1:], f"{self.period(query)}.period")
        identity = Identity(self.log, self.held, query)
        key = identity.key(self.held.columns)
        if self.unit:
            unit = identity.column(self.unit).as_level()
            return query.let(f"if({unit} is null, {self.by(key)}, {self.by(unit)})")
        if self.held.are_alike:
            return query.let(self.apart(key, identity.hash_of(self.held.label)))
        return query.let(self.by(key))

    def period(self, query: Query) -> str:
        assert self.periods
        fields = {"period": DoubleType(), "seconds": DoubleType()}
        return query.call(partial(read_periods, self.periods), [self.periods.column.slot], fields)

    def by(self, *values: str) -> str:
        return f"int(pmod(xxhash64({self.seed}, {', '.join(values)}), {self.count}))"

    def apart(self, key: str, label: str) -> str:
        """Deal equal rows one by one, in a way that does not depend on the order of the log."""
        place = f"row_number() over (partition by {key}, {label} order by {key})"
        return self.by(key, label, place)


def deal(run: Run, held: HeldOut, settings: FitSettings, checkpoint: Checkpoint) -> Dealt:
    periods = periods_of(run)
    if settings.delay and not (periods or settings.history):
        raise InputError(
            "--label-delay needs rows of different times. Name the column with --time."
        )
    log, count = run.log, settings.folds or _DEFAULT_FOLDS
    unit = settings.unit and log.single(settings.unit, "--unit").name
    held = replace(held, time=periods.column.name if periods else None)
    dealer = Dealer(log, held, periods, unit, count, settings.seed)

    query = Query(log.frame)
    identity = Identity(log, held, query)
    hashes = dict(zip(held.slots(held.columns), map(identity.hash_of, held.columns), strict=True))
    selected = hashes | {"label": identity.hash_of(held.label)}
    selected["labelled"] = f"{identity.column(held.label).as_level()} is not null"
    if held.time:
        period = dealer.period(query)
        selected |= {"fold": f"{period}.period", "seconds": f"nanvl({period}.seconds, null)"}
        selected["instant"] = identity.instant(held.time)
    else:
        selected["fold"] = dealer.fold(query)
    run.scans.append({"purpose": "rows", "reader": "general", "reader_why": "Spark hashes them"})
    with run.step("rows", "Recording the rows"), known_causes(log.description):
        rows = checkpoint(identity.narrow([*held.inputs], **selected).where("labelled"))
        if periods:
            return _in_time(dealer, rows, settings.delay)
        sizes = [size for _, size in rows.groupBy("fold").count().collect()]
        if unit and len(sizes) == 1:
            raise InputError(
                f"--unit {unit} puts all rows into one fold, so none can be held out. Name a "
                "column with more values, or leave --unit out."
            )
        held = replace(held, folds=count, rows=sum(sizes), are_alike=are_alike(rows, [*hashes]))
    fold = dealer.apart(key_of([*hashes]), "label") if held.are_alike and not unit else "fold"
    rows = rows.selectExpr(*hashes, "label", f"{fold} as fold")
    others = [[other for other in range(count) if other != own] for own in range(count)]
    return Dealt(held, rows, others, replace(dealer, held=held))


def _in_time(dealer: Dealer, rows: DataFrame, delay: int) -> Dealt:
    """A period learns from the earlier ones whose labels have all arrived when it starts."""
    measures = {"rows": "count(*)", "last": "max(instant)"}
    measures |= {"start": "min(seconds)", "end": "max(seconds)"}
    spans = rows.groupBy("fold").agg(*(F.expr(sql).alias(n) for n, sql in measures.items()))
    periods = sorted(spans.collect())
    sources = [
        [
            at
            for at, earlier in enumerate(periods[:place])
            if earlier.end is None or earlier.end + delay < own.start
        ]
        for place, own in enumerate(periods)
    ]
    held = replace(
        dealer.held,
        folds=len(periods),
        rows=sum(one.rows for one in periods),
        last=max((one.last for one in periods if one.last is not None), default=None),
    )
    dealer = replace(dealer, held=held, known=tuple(one.fold for one in periods))
    query = Query(rows)
    fold = query.search(dealer.known[1:], "fold")
    rows = query.frame().selectExpr(*held.slots(held.columns), "label", f"{fold} as fold")
    return Dealt(held, rows, sources, dealer)
