"""--derive and --where, over any input's columns under their real names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, Column
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.lineage import stand_in, trace, unexpanded
from logsieve.sources.log import Log
from logsieve.sources.sql.visible import visible
from logsieve.sources.typed import with_typed_columns


def with_sql(log: Log, derive: Sequence[str], where: str | None) -> Log:
    """A derived column may use earlier ones. The filter comes last, so windows see all rows."""
    if not derive and not where:
        return log
    derived, added = dict(log.derived), dict[str, str]()
    frame = _with_names(log, [*derive, where or ""])
    for given in derive:
        name, sql = name_and_sql(given)
        replace(log, added=log.added | added).check_free(name, "--derive")
        added[name] = slot = f"_logsieve_derived_{len(derived)}"
        with reading_mistakes(f"--derive {name}", "use"):
            frame = frame.withColumn(slot, F.expr(unexpanded(sql)))
            frame = frame.select("*", F.col(slot).alias(stand_in(name)))
            frame.schema  # noqa: B018  Spark Connect checks an expression only when asked.
            derived[name] = trace(frame, sql, [*log.names, *derived], derived)
    with reading_mistakes("--where", "use"):
        if where and FLAW_SLOT in log.frame.columns:
            # A row that could not be read must still be reported.
            frame = frame.where(F.col(FLAW_SLOT).isNotNull() | F.expr(unexpanded(where)))
        elif where:
            frame = frame.where(unexpanded(where))
        frame = frame.select(*log.frame.columns, *added.values())
        log = replace(log, frame=frame, derived=derived, added=log.added | added)
        log = replace(log, filtered=" that meet --where") if where else log
        return with_typed_columns(log, list(added), list(added.values()))


def with_condition(log: Log, sql: str, flag: str) -> tuple[Log, Column]:
    """Add whether each row meets a condition, as a column that only the caller knows of."""
    column = Column(flag, "_logsieve_condition", "boolean")
    with reading_mistakes(flag, "use"):
        frame = _with_names(log, [sql])
        sql = unexpanded(sql)
        frame.where(sql).schema  # noqa: B018  Spark refuses what is no condition.
        frame = frame.select(*log.frame.columns, F.expr(sql).alias(column.slot))
    return replace(log, frame=frame), column


def name_and_sql(derive: str) -> tuple[str, str]:
    name, _, sql = derive.partition("=")
    return name.strip(), sql.strip()


def _with_names(log: Log, uses: Sequence[str]) -> DataFrame:
    frame, named = visible(log, uses)
    if any("${" in name for name in log.names):
        names = frame.select(*named).columns
        named = [value.alias(stand_in(name)) for value, name in zip(named, names, strict=True)]
    return frame.select("*", *named)
