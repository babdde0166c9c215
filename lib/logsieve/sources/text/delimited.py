"""Opens CSV and other delimited files. Every field is read as text, so no id becomes a number.

A row's fields are one array from the parser on. Spark's time to plan and compile a query grows
with the columns that it names, so the checks of a row name the array, and so does a wide scan.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logsieve.columns.spec import FIELDS_SLOT, FLAW_SLOT, Column, backticked, slot_at
from logsieve.columns.spelling import MISSING_MARKERS
from logsieve.options.log import LogSettings, Reading
from logsieve.sources.files import Files, absences
from logsieve.sources.log import Log
from logsieve.sources.text.affixes import Affix, shared_affix
from logsieve.sources.text.dialect import (
    ALIGNED,
    ALIGNED_FIELD,
    ALIGNED_PREFIX,
    ESCAPED_LINE_BREAK,
    Dialect,
    find_dialect,
)
from logsieve.sources.text.first_lines import MOST_REMOTE_TOPS
from logsieve.sources.text.guessing import Guess, guess_columns
from logsieve.sources.text.layouts import Layout, find_layouts, shared_names
from logsieve.sources.text.lines import (
    BYTE_ORDER_MARK,
    LINE,
    flaw,
    is_wide,
    long_line_flaw,
    read_lines,
    text_log,
)
from logsieve.sources.text.totals import find_totals, left_out_note, without_totals

_PARSED = "_logsieve_parsed"
_UNPARSED = "_logsieve_unparsed"
_JOIN = "\x1f"
_QUOTE_AND_ESCAPE = {"doubled": ('"', '"'), "backslash": ('"', "\\"), "none": ("", "")}
# Characters that Spark's parser and Python's may treat differently in a header or a title.
_PADDING = f'[\\x00-\\x20"\\\\{BYTE_ORDER_MARK}\u00a0\u3000]'


def open_delimited(
    spark: SparkSession, files: Files, head: list[str], settings: LogSettings
) -> Log:
    top, labels = "\n".join(head[:30]).casefold(), settings.label_spellings
    label = next((name for name in labels if name.casefold() in top), "".join(labels[:1]))
    sep = settings.sep or ("\t" if settings.format == "tsv" else None)
    sep = ALIGNED if sep == "spaces" else sep
    dialect = find_dialect(head, sep, not settings.no_header, label)
    layouts = find_layouts(spark, files, dialect, settings.encoding, label)
    totals = find_totals(spark, files, dialect, settings.encoding)
    layouts = [replace(one, dialect=without_totals(one.dialect, totals)) for one in layouts]
    names = shared_names(layouts)
    every_name = dict.fromkeys(name for own in names for name in own)
    slots = {name: slot_at(position) for position, name in enumerate(every_name)}

    frames, samples = [], {slot: list[str]() for slot in slots.values()}
    for layout, own in zip(layouts, names, strict=True):
        fields = _in_order(own, list(slots)).alias(FIELDS_SLOT)
        partitions = layout.files.partitions_in_slots(len(slots))
        frames.append(_read_rows(spark, layout, settings, label, [fields, *partitions]))
        for name, values in zip(own, zip(*layout.dialect.rows, strict=True), strict=False):
            samples[slots[name]] += set(values)

    markers = {*MISSING_MARKERS, *(marker.rpartition("=")[2] for marker in settings.missing)}
    affixes = {
        n: affix for n, s in slots.items() if (affix := shared_affix({*samples[s]} - markers))
    }
    samples |= {slots[n]: affix.removed_from(samples[slots[n]]) for n, affix in affixes.items()}
    # A field with an affix is not yet its column's value.
    held = [f"{slot}_written" if name in affixes else slot for name, slot in slots.items()]
    frame = reduce(lambda rows, more: rows.union(more), frames)
    frame = frame.selectExpr(
        *(f"{FIELDS_SLOT}[{at}] AS {slot}" for at, slot in enumerate(slots.values())),
        *frame.columns[1:],
        FIELDS_SLOT,
    )
    if affixes:
        frame = frame.withColumns({slots[n]: one.removed(slots[n]) for n, one in affixes.items()})

    columns = [Column(name, slot, "text") for name, slot in slots.items()]
    guesses = guess_columns(columns, samples, settings, dialect.sep)
    guesses = [_with_bare_markers(g, affixes.get(g.column.name), settings.missing) for g in guesses]
    guesses += guess_columns(*files.partition_columns(len(slots)), settings)
    absent = absences([(one.files.found, own) for one, own in zip(layouts, names, strict=True)])
    hint = "" if settings.no_header else " If the first line is data, add --no-header."
    return replace(
        text_log(frame, guesses),
        fields=held,
        naming_hint=hint if _looks_like_data(dialect, label) else "",
        absences=absent,
        notes=[
            *((name, str(absence)) for name, absence in absent.items()),
            *((name, affix.note) for name, affix in affixes.items()),
        ],
        cautions=[left_out_note(totals)] if totals else [],
    )


def _in_order(own: Sequence[str], shared: Sequence[str]) -> Expression:
    """Return a row's trimmed fields, one for each of the `shared` names, whatever the row holds."""
    # The parser leaves the spaces inside quotes. Few rows have any, and a lambda is slow.
    joined = F.concat(F.lit(_JOIN), _joined(), F.lit(_JOIN))
    is_padded = joined.contains(f" {_JOIN}") | joined.contains(f"{_JOIN} ")
    fields, count = FIELDS_SLOT, len(shared)
    if own == shared:
        filled = f"slice(concat({fields}, array_repeat(string(null), {count})), 1, {count})"
        fields = f"if(size({fields}) = {count}, {fields}, {filled})"
    else:
        found = {name: f"get({fields}, {at})" for at, name in enumerate(own)}
        fields = f"array({', '.join(found.get(name, 'string(null)') for name in shared)})"
    trimmed = F.expr(f"transform({fields}, field -> trim(field))")
    return F.when(is_padded, trimmed).otherwise(F.expr(fields))


def _with_bare_markers(guess: Guess, affix: Affix | None, markers: Sequence[str]) -> Guess:
    """A marker such as -999% must lose its affix, as the column's values have."""
    if not affix:
        return guess
    parts = (marker.rpartition("=") for marker in markers)
    own = [
        value for name, _, value in parts if name.casefold() in ("", guess.column.name.casefold())
    ]
    bare = sorted(set(affix.removed_from(own)) - set(own))
    return replace(guess, column=replace(guess.column, missing=(*guess.column.missing, *bare)))


def _looks_like_data(dialect: Dialect, label: str) -> bool:
    header = dialect.header or []
    return label.startswith("_c") or any(cell.lstrip("-")[:1].isdigit() for cell in header)


def _read_rows(
    spark: SparkSession, layout: Layout, reading: Reading, label: str, values: list[Expression]
) -> DataFrame:
    """Select these values of the data rows of files that share a header, and each row's flaw."""
    dialect = layout.dialect
    is_csv = dialect.sep != ALIGNED and dialect.quoting != "escaped"
    frame = (_split_csv if is_csv else _split_lines)(spark, layout, reading)
    lowered = [name.casefold() for name in dialect.names]
    # One field is enough to suspect a row of being a header: the label's, or else the last.
    place = lowered.index(label.casefold()) if label.casefold() in lowered else len(lowered) - 1
    flaws = F.coalesce(*_flaws(place, dialect, reading)).alias(FLAW_SLOT)
    return frame.where(~_is_no_data(place, dialect).eqNullSafe(True)).select(*values, flaws)


def _with_fields(frame: DataFrame, fields: Expression) -> DataFrame:
    """Without `explode`, the optimiser would copy the expression to each place that uses it."""
    return frame.select("*", F.explode(F.array(fields)).alias(FIELDS_SLOT))


def _split_csv(spark: SparkSession, layout: Layout, reading: Reading) -> DataFrame:
    files, dialect = layout.files, layout.dialect
    quote, escape = _QUOTE_AND_ESCAPE[dialect.quoting]
    slots = [slot_at(position) for position in range(dialect.width)]
    parsed = files.reader(spark).csv(
        files.paths,
        schema=files.schema([*slots, _UNPARSED]),
        sep=dialect.sep,
        encoding=reading.encoding,
        quote=quote,
        escape=escape,
        multiLine=reading.multiline or dialect.multiline or is_wide(reading.encoding),
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        columnNameOfCorruptRecord=_UNPARSED,
    )
    # Naming every field also keeps Spark from pruning them, which would hide a wrong count.
    fields = F.expr(f"array({', '.join(slots)})").alias(_PARSED)
    # Spark scales its estimate of the input's size by each projection's change in width.
    # Without one that narrows the rows here, the slots would inflate it, and so the shards.
    narrow = parsed.select(fields, _UNPARSED, *map(backticked, files.partitions))
    return _with_fields(narrow, F.col(_PARSED))


def _split_lines(spark: SparkSession, layout: Layout, reading: Reading) -> DataFrame:
    """Split lines as Spark's parser cannot, into the same columns as `_split_csv` returns."""
    line, dialect = F.col(LINE), layout.dialect
    fields = _aligned_fields(line) if dialect.sep == ALIGNED else _escaped_fields(line, dialect.sep)
    lines = _with_fields(read_lines(spark, layout.files, reading.encoding), fields)
    return lines.withColumn(_UNPARSED, F.when(F.size(FIELDS_SLOT) != dialect.width, line))


def _field(place: int) -> Expression:
    return F.get(FIELDS_SLOT, place)


def _joined(sep: str = _JOIN) -> Expression:
    return F.concat_ws(sep, FIELDS_SLOT)


def _aligned_fields(line: Expression) -> Expression:
    bare = F.regexp_replace(line, ALIGNED_PREFIX, "")
    fields = F.regexp_extract_all(bare, F.lit(ALIGNED_FIELD), 0)
    return F.transform(fields, lambda field: F.btrim(field, F.lit('"')))


def _escaped_fields(line: Expression, sep: str) -> Expression:
    mark = f"\\x{{{ord(sep):x}}}"
    # Each field with the separator before it. Possessive, so that Java does not recurse.
    field = F.lit(rf"{mark}((?:[^\\{mark}]++|\\.?)*+)")
    fields = F.regexp_extract_all(F.concat(F.lit(sep), line), field, 1)

    def value(text: Expression) -> Expression:
        plain = F.trim(F.regexp_replace(text, rf"""\\([\\"'{mark}])""", "$1"))
        return F.when(plain != "", plain)

    return F.transform(fields, value)


def _is_no_data(anchor: int, dialect: Dialect) -> Expression:
    """Whether a row is blank, or the header or a title, wherever it recurs.

    Spark's own `header` option would drop each file's first line unseen, whatever it holds.
    """
    # The cheap tests come first, so that ordinary rows meet no pattern.
    has_more = F.col(_UNPARSED).rlike(rf'[^\s"{re.escape(dialect.sep)}]').eqNullSafe(True)
    suspect = _field(anchor).isNull() & ~has_more
    known = {""}
    for row in [*dialect.titles, dialect.header or []]:
        known.add(re.sub(_PADDING, "", "".join(row[: dialect.width])))
    if dialect.header:
        suspect |= _is_a_name(anchor, dialect) | _field(0).startswith(BYTE_ORDER_MARK)
    if dialect.titles:
        first = F.coalesce(F.trim(_field(0)), F.lit(""))
        suspect |= _is_among(first, (row[0] for row in dialect.titles))
    within = F.concat_ws("", F.slice(FIELDS_SLOT, 1, dialect.width))
    return F.when(suspect, F.regexp_replace(within, _PADDING, "").isin(sorted(known)))


def _flaws(anchor: int, dialect: Dialect, reading: Reading) -> Iterator[Expression]:
    """Yield an expression for each kind of flaw, which is null in the rows without it."""
    joined, unparsed, shown = _joined(), F.col(_UNPARSED), _joined(dialect.sep[0])
    if names := set(dialect.header or []) - {""}:
        named = F.size(F.array_intersect(FIELDS_SLOT, _texts(names)))
        is_header = _is_a_name(anchor, dialect) & (named >= max(math.ceil(len(names) * 2 / 3), 2))
        way_out = (
            "Columns are matched by name only where a header tops its own file, and among at most "
            f"{MOST_REMOTE_TOPS} files that are not local."
        )
        yield F.when(is_header, flaw("The header differs", shown, way_out))
    yield long_line_flaw(joined, shown)
    fault = f"The number of fields is not {dialect.width:,}"
    way_out = "Mend the file, or add --multiline if quoted values hold line breaks."
    if dialect.sep == ALIGNED:
        way_out = "Write a marker such as NA in each empty cell, and quote values that hold spaces."
    elif dialect.quoting != "escaped":
        late = (
            "A backslash stands before a separator, and the first lines hold none. Unload the "
            "table as CSV or Parquet, or move such a row to the top of the largest file."
        )
        yield F.when(unparsed.contains(f"\\{dialect.sep}"), flaw(fault, unparsed, late))
    broken = flaw("A row is cut in two", unparsed, ESCAPED_LINE_BREAK)
    yield F.when(unparsed.endswith("\\"), broken)
    yield F.when(unparsed.isNotNull(), flaw(fault, unparsed, way_out))
    if len(dialect.names) < dialect.width:
        beyond = flaw("A value stands after the last column", shown, "Name its column in a header.")
        yield F.when(_field(dialect.width - 1) != "", beyond)
    if not reading.multiline and (dialect.multiline or is_wide(reading.encoding)):
        yield _open_quote_flaw(joined, shown, dialect)


def _is_a_name(place: int, dialect: Dialect) -> Expression:
    return _is_among(F.trim(_field(place)), set(dialect.header or []) - {""})


def _is_among(value: Expression, texts: Iterable[str]) -> Expression:
    return F.array_contains(_texts(texts), value)


def _texts(texts: Iterable[str]) -> Expression:
    """Write texts as one literal, which Spark splits once. No line of the first holds a NUL."""
    return F.split(F.lit("\0".join(sorted(set(texts)))), r"\x00")


def _open_quote_flaw(joined: Expression, shown: Expression, dialect: Dialect) -> Expression:
    """A stray quote swallows the rows after it, and the number of fields can still come out right.

    The value then holds a row's worth of separators for each of its line breaks.
    """

    def holds_rows(value: Expression) -> Expression:
        breaks, separators = (
            F.length(value) - F.length(F.replace(value, F.lit(mark)))
            for mark in ("\n", dialect.sep)
        )
        # An open quote at the end of a file takes the last line end with it.
        breaks -= F.endswith(value, F.lit("\n")).cast("int")
        return (separators > 1) & (separators == breaks * (dialect.width - 1))

    swallows = joined.contains("\n") & F.exists(FIELDS_SLOT, holds_rows)
    way_out = "Close the quote, or add --multiline if the value really holds these lines."
    return F.when(swallows, flaw("A quoted value seems to hold whole rows", shown, way_out))
