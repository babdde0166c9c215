"""JSON Lines. The fields come from the first lines, since inferring a schema is a second scan."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column, slot_at
from logsieve.config import LogSettings
from logsieve.errors import InputError, shortened
from logsieve.sources.files import Files
from logsieve.sources.guessing import Guess, guess_columns
from logsieve.sources.log import Log
from logsieve.sources.spelled import flaw, read_lines, spelled_log

_UNPARSED = "_logsieve_unparsed"
_WAY_OUT = "JSON Lines has one whole object on each line."


def open_jsonl(spark: SparkSession, files: Files, head: list[str], settings: LogSettings) -> Log:
    seen = _first_values(head)
    for name in settings.json_field:
        seen.setdefault(name, [])
    nested = [name for name, vs in seen.items() if any(isinstance(v, list | dict) for v in vs)]
    names = [name for name in seen if name not in nested]
    slots = [slot_at(position) for position in range(len(names))]

    partition_slots = files.partition_slots(len(names))
    lines = read_lines(spark, files, settings.encoding).toDF("line", *partition_slots)
    # By position, so that names which differ only in letter case stay apart.
    as_named, as_slots = (
        StructType([StructField(name, StringType()) for name in (*fields, _UNPARSED)])
        for fields in (names, slots)
    )
    options = {"columnNameOfCorruptRecord": _UNPARSED}
    record = F.from_json("line", as_named, options).cast(as_slots).alias("record")
    unseen = F.array_except(F.json_object_keys("line"), F.lit(list(seen)))
    broken = flaw("The line is not a JSON object", F.col("line"), _WAY_OUT)
    frame = lines.select("*", record).select(
        *(F.col(f"record.{slot}") for slot in slots),
        *partition_slots,
        F.when(F.col(f"record.{_UNPARSED}").isNotNull(), broken).alias(FLAW_SLOT),
        unseen.alias(UNSEEN_SLOT),
    )

    columns = [Column(name, slot, "text") for name, slot in zip(names, slots, strict=True)]
    samples = {c.slot: [_spelled(value) for value in seen[c.name]] for c in columns}
    as_json = settings.model_copy(update={"decimal": "."})
    guesses = [
        _keep_strings(g, seen[g.column.name]) for g in guess_columns(columns, samples, as_json)
    ]
    guesses += guess_columns(*files.partition_columns(len(names)), settings)
    return replace(
        spelled_log(frame, guesses, settings.where),
        unusable=dict.fromkeys(nested, "holds objects or lists, which are not supported"),
        naming_hint=" If the field first appears far down the file, name it with --json-field.",
    )


def _first_values(head: list[str]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = defaultdict(list)
    for line in filter(str.strip, head):
        try:
            fields = json.loads(line).items()
        except (ValueError, AttributeError):
            raise InputError(f"Not a JSON object: {shortened(line, 80)!r}. {_WAY_OUT}") from None
        for name, value in fields:
            values[name] += [] if value is None else [value]
    return dict(values)


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _keep_strings(guess: Guess, values: list[Any]) -> Guess:
    """A field of JSON strings is text, unless they are dates."""
    if guess.column.type == "time" or not values or not all(isinstance(v, str) for v in values):
        return guess
    return Guess(Column(guess.column.name, guess.column.slot, "text"))
