"""What a scan of a text file's spellings says of its columns."""

from __future__ import annotations

from collections.abc import Mapping

from logsieve.columns.spelling import Spelling
from logsieve.errors import InputError, counted, listing
from logsieve.jobs.transform.sql.inputs import Source
from logsieve.measures.inferred_type import STRAY_SHARE
from logsieve.state.spellings import Spellings


def stray_words(read_as_numbers: Mapping[str, Spellings]) -> list[str]:
    """Warn of a few words among a column's numbers, as the screen does. Refuse many."""
    warnings, mistakes = [], []
    for name, spellings in sorted(read_as_numbers.items()):
        words = spellings.rows[Spelling.WORD]
        values = spellings.rows.sum() - spellings.rows[Spelling.MISSING]
        found = f"Column {name!r} has {counted(words, 'word')} ({listing(spellings.words, 3)})"
        if words > max(1, STRAY_SHARE * values):
            mistakes.append(
                f"{found} in {counted(values, 'value')}, where a transform needs numbers. If they "
                "mean missing, name them with --missing."
            )
        elif words:
            warnings.append(f"{found} among its numbers, read as missing. --missing confirms that.")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return warnings


def as_typed(source: Source, spellings: Spellings | None) -> str:
    """A text file's column in SQL, in the type that all its values have. Else it stays text."""
    if not spellings or spellings.rows[Spelling.WORD]:
        return source.written()
    if spellings.rows[Spelling.VALUE]:
        by_type = {"time": "timestamp_micros(bigint(rint({} * 1e6D)))", "boolean": "{} = 1"}
        return by_type.get(source.column.type, "{}").format(source.number())
    if spellings.rows[Spelling.CODE] or not spellings.rows[Spelling.INTEGER]:
        return source.written()
    return f"if({source.written()} is null, null, {source.parsed()}.whole)"
