"""LibSVM files, as the columns `label`, `qid` and `features`. Indices stay as they are written."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from logsieve.columns.spec import FLAW_SLOT, Column, slot_at
from logsieve.options.log import LogSettings
from logsieve.sources.files import Files
from logsieve.sources.log import Log
from logsieve.sources.text.guessing import Guess, guess_columns
from logsieve.sources.text.lines import LINE, flaw, long_line_flaw, read_lines, text_log

_PARTS = r"^\s*([^\s:]+)(?:\s+qid:(\S+))?(?:\s+(.*)|\s*)$"
_WAY_OUT = "A line is a label, then any qid:ID, then index:value items."


def looks_like_libsvm(head: Sequence[str]) -> bool:
    lines = [text for line in head[:100] if (text := line.partition("#")[0].strip())]
    starts = [re.match(r"[+-]?[\d.]+($|\s+(qid:\S+|\d+:[-+.\deE]+)(\s|$))", line) for line in lines]
    return all(starts) and any(":" in line for line in lines)


def open_libsvm(spark: SparkSession, files: Files, head: list[str], settings: LogSettings) -> Log:
    lines = read_lines(spark, files, settings.encoding)
    text = F.substring_index(LINE, "#", 1)
    label, qid, items = (F.regexp_extract(text, _PARTS, group) for group in (1, 2, 3))
    line = F.col(LINE)
    broken = F.when(label == "", flaw("The line is not LibSVM", line, _WAY_OUT))
    frame = lines.where(text.rlike(r"\S")).select(
        *(value.alias(slot_at(index)) for index, value in enumerate((label, qid, items))),
        *files.partitions_in_slots(3),
        F.coalesce(long_line_flaw(line, line), broken).alias(FLAW_SLOT),
    )
    numeric = Column("label", slot_at(0), "integer", from_text=True, missing=("",))
    guesses = [
        Guess(numeric, numeric=True, fractional=True),
        Guess(Column("features", slot_at(2), "float", shape="libsvm")),
    ]
    if any("qid:" in line for line in head):
        guesses.insert(1, Guess(replace(numeric, name="qid", slot=slot_at(1)), numeric=True))
    guesses += guess_columns(*files.partition_columns(3), settings)
    return replace(text_log(frame, guesses), label="label")
