"""Tells whether two nights name the same log, side table or OUT.

An address is stored as a list of spellings, and two addresses are the same if they share one. A
path has two: in full, and relative to the stored days, so that a project may be moved as a whole.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from typing import Any

from pyspark.sql import SparkSession

from logsieve.errors import InputError
from logsieve.locations import QUERY, TABLE, is_path, is_table, without_file_scheme
from logsieve.redaction import redacted
from logsieve.store.days import Address
from logsieve.store.folders import open_folder

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", "(?:0?[1-9]|1[0-2])", r"(?:[0-2]?\d|3[01])"
_THEN = "(?:/(?:m|mm|month|d|dd|day)=|[-_./])"
_CLOCK = r"[T _-]?[0-2]\d(?:(?::|%3A|[-_])?[0-5]\d){0,2}(?:\.\d+)?"
_DATES = (
    rf"{_YEAR}{_THEN}{_MONTH}(?:{_THEN}{_DAY}(?:{_CLOCK})?)?",
    rf"{_YEAR}(?:0[1-9]|1[0-2])(?:[0-3]\d(?:{_CLOCK})?)?",
    rf"{_DAY}[-_.]{_DAY}[-_.]{_YEAR}",
    r"[12]\d(?:0[1-9]|1[0-2])[0-3]\d",
    r"20[1-4]\d",
)
_DATE = re.compile(rf"(?<!\d)(?:{'|'.join(_DATES)})(?!\d)")
# The ends of a path that only choose among a log's files: dates, hours, parts and wildcards.
_WITHIN_A_LOG = re.compile(
    r"(?:/(?:(?:\w+=)?<date>(?:\.[\w.]+)?|(?:h|hh|hr|hour)=[^/]*|part-[\d*][^/]*|\*[\w.]*))+$"
)


def address_of(spark: SparkSession | None, given: Any, states: str) -> Address:
    """Leave out what changes from night to night: dates, and secrets. A DataFrame has no address.

    `given` is an INPUT or an OUT, and `states` the folder of the stored days.
    """
    items = given if isinstance(given, list | tuple) else [given]
    texts = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    if not any(texts):
        return []
    if is_table(texts[0]):
        name = texts[0].removeprefix(TABLE).strip().replace("`", "").lower()
        return [TABLE + _undated(name.removeprefix("spark_catalog.").removeprefix("default."))]
    if not is_path(texts[0]):
        query = redacted(texts[0].removeprefix(QUERY)).strip().rstrip(";")
        return [QUERY + _undated(" ".join(query.split()))]
    # A shell expands a glob to names that differ every night. Their folder stands for them.
    siblings = Counter(posixpath.dirname(text.rstrip("/")) for text in {*texts})
    texts = [
        (folder or ".") if siblings[folder := posixpath.dirname(text.rstrip("/"))] > 1 else text
        for text in texts
    ]
    home, paths = _in_full(spark, states), [_in_full(spark, text) for text in {*texts}]
    spellings = [paths, [_relative(path, home) for path in paths]]
    return [
        " ".join(sorted({_WITHIN_A_LOG.sub("", _undated(path)) for path in spelling}))
        for spelling in spellings
    ]


def _in_full(spark: SparkSession | None, path: str) -> str:
    try:
        location = open_folder(spark, path).location("")
    except InputError:  # Only the server reaches it, or a format of its own.
        location = path
    if location.startswith("file:"):
        return os.path.realpath(without_file_scheme(location))
    return redacted(location).rstrip("/")


def _relative(path: str, home: str) -> str:
    # A relative path could not tell one bucket from another.
    is_beside = path.split("/")[:3] == home.split("/")[:3] or path[0] == home[0] == "/"
    return posixpath.relpath(f"/{path}", f"/{home}") if is_beside else path


def _undated(text: str) -> str:
    return _DATE.sub("<date>", text)
