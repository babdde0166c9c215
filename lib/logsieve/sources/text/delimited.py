"""CSV, TSV and their kin. Every field is read as text, so that no id becomes a number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from logsieve.columns.spec import FLAW_SLOT, Column, slot_at
from logsieve.options.log import LogSettings
from logsieve.sources.files import Files
from logsieve.sources.log import Log
from logsieve.sources.text.delimited_rows import read_rows
from logsieve.sources.text.dialect import Dialect, find_dialect
from logsieve.sources.text.guessing import MISSING_MARKERS, guess_columns
from logsieve.sources.text.layouts import Layout, absences, find_layouts, shared_names
from logsieve.sources.text.lines import text_log
from logsieve.sources.text.units import shared_unit


def open_delimited(
    spark: SparkSession, files: Files, head: list[str], settings: LogSettings
) -> Log:
    label = (settings.label or [settings.clicks or ""])[0]
    label = label if any(label in line for line in head[:30]) else label.partition(",")[0]
    sep = settings.sep or ("\t" if settings.format == "tsv" else None)
    dialect = find_dialect(head, sep, not settings.no_header, label)
    layouts = find_layouts(spark, files, dialect, settings.encoding, label)
    names = shared_names(layouts)
    every_name = dict.fromkeys(name for own in names for name in own)
    slots = {name: slot_at(position) for position, name in enumerate(every_name)}

    frames, samples = [], {slot: list[str]() for slot in slots.values()}
    for layout, own in zip(layouts, names, strict=True):
        frames.append(_aligned(read_rows(spark, layout, settings, label), layout, own, slots))
        for name, values in zip(own, zip(*layout.dialect.rows, strict=True), strict=False):
            samples[slots[name]] += set(values)
    frame = reduce(lambda one, other: one.union(other), frames)

    markers = {*MISSING_MARKERS, *(marker.rpartition("=")[2] for marker in settings.missing)}
    units = {n: unit for n, s in slots.items() if (unit := shared_unit({*samples[s]} - markers))}
    if units:
        frame = frame.withColumns({slots[n]: unit.removed(slots[n]) for n, unit in units.items()})
        samples |= {slots[n]: unit.removed_from(samples[slots[n]]) for n, unit in units.items()}

    columns = [Column(name, slot, "text") for name, slot in slots.items()]
    guesses = guess_columns(columns, samples, settings, dialect.sep)
    guesses += guess_columns(*files.partition_columns(len(slots)), settings)
    hint = "" if settings.no_header else " If the first line is data, add --no-header."
    return replace(
        text_log(frame, guesses),
        naming_hint=hint if _looks_like_data(dialect, label) else "",
        notes=[*absences(layouts, names).items(), *((n, unit.note) for n, unit in units.items())],
    )


def _aligned(
    frame: DataFrame, layout: Layout, names: Sequence[str], slots: Mapping[str, str]
) -> DataFrame:
    """Move each field to its name's slot. The parser leaves the spaces inside quotes."""
    own = {name: f"trim({slot_at(position)})" for position, name in enumerate(names)}
    fields = [f"{own.get(name, 'cast(null as string)')} as {slot}" for name, slot in slots.items()]
    moves = (layout.files.partition_slots(start) for start in (layout.dialect.width, len(slots)))
    partitions = [f"{old} as {new}" for old, new in zip(*moves, strict=True)]
    return frame.selectExpr(*fields, *partitions, FLAW_SLOT)


def _looks_like_data(dialect: Dialect, label: str) -> bool:
    header = dialect.header or []
    return label.startswith("_c") or any(cell.lstrip("-")[:1].isdigit() for cell in header)
