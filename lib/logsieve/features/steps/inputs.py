"""How a later log or a served row is read, given what the fit saw. `apply` and serving share it."""

import re
from collections import defaultdict

import pyarrow as pa

from logsieve.columns.reading import Reading
from logsieve.columns.spec import Column, Kind
from logsieve.columns.spelling import MISSING_MARKERS, Spelling
from logsieve.features.derived import as_seen
from logsieve.features.stages import Made, as_arrow
from logsieve.features.steps.pipeline import ENCODINGS, Pipeline
from logsieve.measures.target import TRUTHS
from logsieve.state.spellings import Spellings

_TRUTHS = TRUTHS | {"1": 1, "1.0": 1, "0": 0, "0.0": 0}
_HEXADECIMAL = re.compile("([0-9A-F]{2})*")


def later_inputs(pipeline: Pipeline) -> dict[str, Reading]:
    blanks = tuple(marker for marker in MISSING_MARKERS if marker not in pipeline.not_missing)
    known, found = _known_levels(pipeline), {}
    for name, one in pipeline.inputs.items():
        levels = known.get(name, set())
        # An earlier fit does not say whether a column was binary, but its levels may rule that out.
        may_be_binary = one.kind == "text" and all(map(_HEXADECIMAL.fullmatch, levels or ()))
        truths = {} if levels is None else truths_of(one.kind, levels)
        markers = {marker.lower() for marker in one.missing}
        found[name] = Reading(
            name,
            one.kind,
            tuple(one.missing),
            blanks=() if one.kind == "text" else blanks,
            truths={other: own for other, own in truths.items() if other not in markers},
            is_key=one.is_key,
            widens=pipeline.float32 == "widened",
            is_hexadecimal=pipeline.reading == 1 and may_be_binary,
        )
    return found


def _known_levels(pipeline: Pipeline) -> dict[str, set[str] | None]:
    """Return the levels that the vocabularies show of each column, or None if they are too many."""
    crossed = {one.outputs[0]: one.columns for one in pipeline.transforms if one.op == "cross"}
    known: dict[str, set[str]] = defaultdict(set)
    unlisted: dict[str, None] = {}
    for one in pipeline.transforms:
        if one.reads != "level" or one.op not in (*ENCODINGS, "one_hot"):
            continue
        name, levels = one.columns[0], one.params.get("levels", [])
        if "table" in one.params:
            unlisted[name] = None
        elif len(levels) != one.params.get("top"):  # A full `top` may have left levels out.
            known[name].update(levels)
            parts = zip(*(level.split(" × ") for level in levels), strict=False)
            for parent, own in zip(crossed.get(name, ()), parts, strict=False):
                known[parent].update(set(own) - {"(missing)"})
    return {**known, **unlisted}


def truths_of(kind: Kind, levels: set[str]) -> dict[str, str]:
    """Respell truths only for a column that holds nothing else, so no known level changes."""
    if kind == "number" and not (levels and levels <= {"0", "1"}):
        is_taken = any(level.lower() in ("false", "true") for level in levels)
        return {} if is_taken else {"false": "0", "true": "1"}
    if kind == "boolean":
        levels = levels | {"false", "true"}
    elif kind == "number":
        levels = {"0", "1"}
    own = {_TRUTHS.get(level.lower()): level for level in levels}
    if None in own or len(own) < len(levels):
        return {}
    return {spelling: own[truth] for spelling, truth in _TRUTHS.items() if truth in own}


def type_for(column: Column, spellings: Spellings | None) -> pa.DataType:
    """Return the type that all values of a text file's column have, or else text."""
    if not spellings or spellings.rows[Spelling.WORD]:
        return pa.string()
    if spellings.rows[Spelling.VALUE]:
        return {"time": pa.timestamp("us", "UTC"), "boolean": pa.bool_()}.get(
            column.type, pa.float64()
        )
    is_whole = spellings.rows[Spelling.INTEGER] and not spellings.rows[Spelling.CODE]
    return pa.int64() if is_whole else pa.string()


def as_typed(column: Column, wanted: pa.DataType, texts: Made) -> pa.Array:
    reading = Reading.of(column, "text" if wanted == pa.string() else "number")
    if wanted in (pa.string(), pa.int64()):
        return reading.levels(as_arrow(texts)).by_row().cast(wanted)
    return as_seen(reading, wanted, texts)
