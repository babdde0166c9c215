"""JSON Lines. The fields come from the first lines, and from later ones that bring new names."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import Any

from pyspark.sql import Column as Expression
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, StringType, StructField, StructType

from logsieve.columns.spec import FLAW_SLOT, UNSEEN_SLOT, Column, slot_at
from logsieve.errors import InputError, shortened
from logsieve.options.log import LogSettings
from logsieve.sources.files import Files
from logsieve.sources.lineage import mentions
from logsieve.sources.log import Log
from logsieve.sources.text.first_lines import is_whole
from logsieve.sources.text.guessing import Guess, guess_columns
from logsieve.sources.text.lines import LINE, flaw, long_line_flaw, read_lines, text_log

_RECORD = "_logsieve_record"
_UNPARSED = "_logsieve_unparsed"
_WAY_OUT = "JSON Lines has one whole object on each line, and a field keeps its shape."
_LATE_HINT = " If the field first appears far down the file, name it with --json-field."
# A search takes this many lines with new names. It reads the whole input only if there are fewer.
_LATE_LINES = 1_000
_MOST_SEARCHES = 10
_MOST_FIELDS = 1_000

Path = tuple[str, ...]


@dataclass(frozen=True)
class _Field:
    """A path through the objects, and the values that the first lines hold at its end."""

    path: Path
    values: list[Any]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_list(self) -> bool:
        return bool(self.values) and all(isinstance(value, list) for value in self.values)

    @property
    def items(self) -> list[Any]:
        return [item for value in self.values for item in value] if self.is_list else self.values


def open_jsonl(spark: SparkSession, files: Files, head: list[str], settings: LogSettings) -> Log:
    seen, searches, is_complete = _find_fields(spark, files, head, settings)
    for name in set(settings.json_field) - {field.name for field in seen}:
        inside = name.partition(".")[0] in {field.path[0] for field in seen}
        seen.append(_Field(tuple(name.split(".")) if inside else (name,), []))
    fields = [f for f in seen if not any(isinstance(item, list | dict) for item in f.items)]
    slots = [slot_at(position) for position in range(len(fields))]

    lines = read_lines(spark, files, settings.encoding)
    schema = _schema(fields, 0).add(_UNPARSED, StringType())
    record = F.from_json(LINE, schema, {"columnNameOfCorruptRecord": _UNPARSED})
    line, is_broken = F.col(LINE), F.col(_RECORD)[_UNPARSED].isNotNull()
    broken = F.when(is_broken, flaw("The line is not a JSON object", line, _WAY_OUT))
    values = (reduce(getitem, field.path, F.col(_RECORD)) for field in fields)
    frame = lines.select("*", record.alias(_RECORD)).select(
        *(value.alias(slot) for value, slot in zip(values, slots, strict=True)),
        *files.partitions_in_slots(len(fields)),
        F.coalesce(long_line_flaw(line, line), broken).alias(FLAW_SLOT),
        *([] if is_complete else [_unseen(seen).alias(UNSEEN_SLOT)]),
    )

    columns = [Column(f.name, slot, "text") for f, slot in zip(fields, slots, strict=True)]
    samples = {slot: list(map(_as_text, f.items)) for f, slot in zip(fields, slots, strict=True)}
    guesses = guess_columns(columns, samples, settings.model_copy(update={"decimal": "."}))
    guesses = [_as_typed(guess, field) for guess, field in zip(guesses, fields, strict=True)]
    guesses += guess_columns(*files.partition_columns(len(fields)), settings)
    unusable = [field.name for field in seen if field not in fields]
    return replace(
        text_log(frame, guesses),
        unusable=dict.fromkeys(unusable, "mixes shapes or nests its lists, which is not supported"),
        naming_hint="" if is_complete else _LATE_HINT,
        scans=["fields"] * searches,
    )


def _find_fields(
    spark: SparkSession, files: Files, head: list[str], settings: LogSettings
) -> tuple[list[_Field], int, bool]:
    """Return the fields, how many searches of the input they took, and whether they are all."""
    seen, searches, is_complete = list(_fields((), _objects(head))), 0, is_whole(files, head)
    while not is_complete and searches < _MOST_SEARCHES and not _is_pruned(files, settings):
        lines = read_lines(spark, files, settings.encoding).select(LINE)
        found = lines.where(F.size(_unseen(seen)) > 0).head(_LATE_LINES)
        head = [*head, *(row[0] for row in found)]
        searches += 1
        more = list(_fields((), _objects(head)))
        if len(more) > max(len(seen), _MOST_FIELDS):
            break  # The names are data, such as ids.
        seen, is_complete = more, len(found) < _LATE_LINES
    return seen, searches, is_complete


def _is_pruned(files: Files, settings: LogSettings) -> bool:
    """Whether the run may read only a few of the partitions, so that a search would dwarf it."""
    dates = files.partitions.get(getattr(settings, "date_column", None) or "", [])
    return len(dates) > 1 or any(mentions(settings.where or "", name) for name in files.partitions)


def _objects(head: list[str]) -> Iterator[dict[str, Any]]:
    for line in filter(str.strip, head):
        try:
            yield dict(json.loads(line).items())
        except (ValueError, AttributeError):
            raise InputError(f"Not a JSON object: {shortened(line, 80)!r}. {_WAY_OUT}") from None


def _fields(path: Path, objects: Iterable[dict[str, Any]]) -> Iterator[_Field]:
    by_name: dict[str, list[Any]] = defaultdict(list)
    for one in objects:
        for name, value in one.items():
            by_name[name] += [] if value is None else [value]
    for name, values in by_name.items():
        if any(values) and all(isinstance(value, dict) for value in values):
            yield from _fields((*path, name), values)
        else:
            yield _Field((*path, name), values)


def _schema(fields: Sequence[_Field], depth: int) -> StructType:
    """Every single value is read as text, so that ids keep their identity."""
    struct = []
    for name in dict.fromkeys(field.path[depth] for field in fields):
        inside = [field for field in fields if field.path[depth] == name]
        kind: DataType = ArrayType(StringType()) if inside[0].is_list else StringType()
        if len(inside[0].path) > depth + 1:
            kind = _schema(inside, depth + 1)
        struct.append(StructField(name, kind))
    return StructType(struct)


def _unseen(seen: Sequence[_Field]) -> Expression:
    """The names in a line, at any depth, that the first lines did not show."""
    known: dict[Path, set[str]] = defaultdict(set)
    for field in seen:
        for depth, name in enumerate(field.path):
            known[field.path[:depth]].add(name)
    found = []
    for path, names in known.items():
        text = F.get_json_object(LINE, "$" + "".join(f"['{step}']" for step in path))
        new = F.array_except(F.json_object_keys(text if path else LINE), F.lit(sorted(names)))
        found.append(_prefixed("".join(step + "." for step in path), new))
    return F.flatten(F.array_compact(F.array(*found)))


def _prefixed(prefix: str, names: Expression) -> Expression:
    return F.transform(names, lambda name: F.concat(F.lit(prefix), name))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _as_typed(guess: Guess, field: _Field) -> Guess:
    """Keep JSON strings as text, unless they are dates or fractions. Float lists are vectors."""
    text = Column(field.name, guess.column.slot, "text")
    if field.is_list:
        if guess.fractional and guess.numeric:
            return Guess(replace(text, type="float", shape="vector"))
        return Guess(replace(text, shape="list"))
    is_text = bool(field.values) and all(isinstance(value, str) for value in field.values)
    if is_text and guess.column.type != "time" and not (guess.numeric and guess.fractional):
        return Guess(text)
    # Python writes a bare NaN, which Spark hands on in quotes.
    return replace(guess, column=replace(guess.column, missing=(*guess.column.missing, '"NaN"')))
