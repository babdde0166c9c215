"""CSV, TSV and their kin. Every field is read as text, so that no id becomes a number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, Column, slot_at
from logsieve.config.log import LogSettings
from logsieve.sources.dialect import Dialect, find_dialect
from logsieve.sources.files import Files
from logsieve.sources.guessing import guess_columns
from logsieve.sources.log import Log
from logsieve.sources.spelled import flaw, is_wide, spelled_log

_UNPARSED = "_logsieve_unparsed"
_JOIN = "\x1f"


def open_delimited(
    spark: SparkSession, files: Files, head: list[str], settings: LogSettings
) -> Log:
    label = (settings.label or [settings.clicks or ""])[0]
    label = label if any(label in line for line in head[:30]) else label.partition(",")[0]
    sep = settings.sep or ("\t" if settings.format == "tsv" else None)
    dialect = find_dialect(head, sep, not settings.no_header, label)
    slots = [slot_at(position) for position in range(len(dialect.names))]
    frame = spark.read.csv(
        files.paths,
        schema=files.schema([*slots, _UNPARSED]),
        sep=dialect.sep,
        encoding=settings.encoding,
        escape='"',
        multiLine=settings.multiline or dialect.multiline or is_wide(settings.encoding),
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        columnNameOfCorruptRecord=_UNPARSED,
    )
    frame = frame.toDF(*slots, _UNPARSED, *files.partition_slots(len(slots)))
    frame = _without_headers(frame, slots, dialect, label)

    columns = [Column(name, slot, "text") for name, slot in zip(dialect.names, slots, strict=True)]
    samples = {slot: [row[at] for row in dialect.rows] for at, slot in enumerate(slots)}
    guesses = guess_columns(columns, samples, settings, dialect.sep)
    guesses += guess_columns(*files.partition_columns(len(slots)), settings)
    hint = "" if settings.no_header else " If the first line is data, add --no-header."
    log = spelled_log(frame, guesses)
    return replace(log, naming_hint=hint if _looks_like_data(dialect, label) else "")


def _without_headers(frame: DataFrame, slots: list[str], dialect: Dialect, label: str) -> DataFrame:
    """Drop the header and titles wherever they recur, and mark the rows that do not fit.

    Spark's own `header` option would drop each file's first line unseen, whatever it holds.
    """
    # Naming every field also keeps Spark from pruning them, which would hide a wrong count.
    fields = ", ".join(slots)
    is_ragged = F.col(_UNPARSED).isNotNull() & F.expr(f"coalesce({fields}) is not null")
    way_out = "Mend the file, or add --multiline if quoted values hold line breaks."
    fault = f"The number of fields is not {len(slots):,}"
    flaws = F.when(is_ragged, flaw(fault, F.col(_UNPARSED), way_out))
    if not dialect.header:
        return frame.withColumn(FLAW_SLOT, flaws).drop(_UNPARSED)

    header, joined = dialect.header, F.expr(f"concat_ws('{_JOIN}', {fields})")
    names = sorted(set(header) - {""})
    folded = [name.casefold() for name in header]
    anchor = F.col(slots[folded.index(label.casefold()) if label.casefold() in folded else -1])
    named = F.size(F.array_intersect(F.expr(f"array({fields})"), F.lit(names)))
    is_other_header = anchor.isin(names) & (named >= max(math.ceil(len(names) * 2 / 3), 2))
    way_out = "Give every file the same columns in the same order."
    shown = F.translate(joined, _JOIN, dialect.sep)
    flaws = F.when(is_other_header, flaw("The header differs", shown, way_out)).otherwise(flaws)

    # The cheap test comes first, so that ordinary rows are never joined.
    suspect = anchor.isin(names)
    if dialect.titles:
        suspect |= F.coalesce(F.col(slots[0]), F.lit("")).isin([row[0] for row in dialect.titles])
    known = [_joined(row[: len(slots)]) for row in (*dialect.titles, header)]
    is_data = _is_not(F.when(suspect, joined.isin(known)))
    return frame.where(is_data).withColumn(FLAW_SLOT, flaws).drop(_UNPARSED)


def _joined(row: Sequence[str]) -> str:
    return _JOIN.join(cell for cell in row if cell)


def _is_not(condition: Expression) -> Expression:
    return ~condition.eqNullSafe(True)


def _looks_like_data(dialect: Dialect, label: str) -> bool:
    header = dialect.header or []
    return label.startswith("_c") or any(cell.lstrip("-")[:1].isdigit() for cell in header)
