"""The first lines of text files, read before the scan."""

import bz2
import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from logsieve import limits, session
from logsieve.errors import InputError
from logsieve.sources.files import Files
from logsieve.sources.text.lines import (
    BYTE_ORDER_MARK,
    LINE,
    LONG_LINE,
    LONG_LINE_WAY_OUT,
    read_lines,
)

HEAD_LINES = 2_000
# A very wide file is sampled up to this size, but for no fewer lines than the least.
_HEAD_CHARACTERS = 10_000_000
_LEAST_LINES = 50
_TAIL_BYTES = 1 << 14
# Through Spark, the top of each file costs a job.
MOST_REMOTE_TOPS = 100

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open}
_HADOOP_CODECS = (".deflate", ".snappy", ".lz4", ".zst")


def first_lines(spark: SparkSession, files: Files, encoding: str) -> list[str]:
    """Return the first lines of one file that is not empty, without its blank lines."""
    tops: Iterable[list[str]]
    if _is_at_hand(spark, files):
        by_size = sorted(files.found, key=os.path.getsize, reverse=True)
        tops = (_read_here(path, encoding, HEAD_LINES) for path in by_size)
    else:
        tops = [_read_by_spark(spark, files, encoding, HEAD_LINES)]
    for top in tops:
        if top:
            return top
    raise InputError(f"The input {files.description} is empty: it has no rows.")


def is_whole(files: Files, head: Sequence[str]) -> bool:
    """Return whether the first lines are all that the input holds."""
    is_short = len(head) < HEAD_LINES and sum(map(len, head)) <= _HEAD_CHARACTERS
    return is_short and len(files.found) == 1


def each_top(
    spark: SparkSession, files: Files, encoding: str, lines: int
) -> Iterator[tuple[str, list[str]]]:
    """Yield each file with its first lines, or nothing if there are too many remote files."""
    if _is_at_hand(spark, files):
        yield from ((path, _read_here(path, encoding, lines)) for path in files.found)
    elif len(files.found) <= MOST_REMOTE_TOPS:
        read = partial(_read_by_spark, spark, encoding=encoding, count=lines)
        with ThreadPoolExecutor(8) as pool:
            tops = pool.map(read, (files.only([path]) for path in files.found))
            yield from zip(files.found, tops, strict=True)


def last_lines(spark: SparkSession, files: Files, encoding: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each file with its last lines, if it is local and not compressed."""
    for path in files.found if _is_at_hand(spark, files) else ():
        if not path.endswith(tuple(_OPENERS)):
            with open(path, "rb") as file:
                # A multiple of 4 cuts no unit of UTF-16 or UTF-32.
                start = file.seek(max(os.path.getsize(path) - _TAIL_BYTES, 0) // 4 * 4)
                yield path, file.read().decode(encoding, "replace").splitlines()[bool(start) :]


def is_binary(head: Sequence[str]) -> bool:
    return any("\0" in line for line in head) or has_replacement(head)


def has_replacement(head: Sequence[str]) -> bool:
    """Spark's readers put U+FFFD in the place of bytes that they cannot decode, and go on."""
    return any("\N{REPLACEMENT CHARACTER}" in line for line in head)


def refuse_undecoded(spark: SparkSession, files: Files, head: Sequence[str], encoding: str) -> None:
    """Text may itself hold U+FFFD. Where Python can read the files, a strict decoder tells."""
    if has_replacement(head) and not (
        _is_at_hand(spark, files) and all(_decodes(path, encoding) for path in files.found)
    ):
        raise _undecoded(f"The input {files.description} ", encoding)
    if any("\0" in line for line in head):
        raise _undecoded(f"The input {files.description} holds NUL characters, so it ", encoding)


def _decodes(path: str, encoding: str) -> bool:
    try:
        with _opened(path, encoding, "strict") as file:
            while file.read(_HEAD_CHARACTERS):
                pass
    except UnicodeError:
        return False
    return True


@contextmanager
def _opened(path: str, encoding: str, errors: str) -> Iterator[IO[str]]:
    opener = _OPENERS.get(os.path.splitext(path)[1], open)
    try:
        with opener(path, "rt", encoding=encoding, errors=errors) as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _undecoded(subject: str, encoding: str) -> InputError:
    return InputError(
        f"{subject}is not {encoding} text. Name its encoding with --encoding (such as utf-16, gbk "
        "or windows-1252), or its format with --format."
    )


def _is_at_hand(spark: SparkSession, files: Files) -> bool:
    """Return whether Python can read the files. Unlike Spark, it can stop inside a long line."""
    return session.is_local(spark) and all(
        path.startswith("/") and not path.endswith(_HADOOP_CODECS) for path in files.found
    )


def _read_here(path: str, encoding: str, count: int) -> list[str]:
    try:
        with _opened(path, encoding, "replace") as file:
            lines = iter(partial(file.readline, limits.LINE_BYTES + 1), "")
            bare = (line.removesuffix("\n").lstrip(BYTE_ORDER_MARK) for line in lines)
            return _top(bare, path, count)
    except UnicodeError:
        raise _undecoded(f"{path} has no byte-order mark, or ", encoding) from None


def _read_by_spark(spark: SparkSession, files: Files, encoding: str, count: int) -> list[str]:
    line = F.substring(LINE, 1, limits.LINE_BYTES + 1)
    rows = read_lines(spark, files, encoding).select(line, "_metadata.file_path").head(count)
    lines = ((row[0] or "").rstrip("\r") for row in rows if row[1] == rows[0][1])
    return _top(lines, files.description, count)


def _top(lines: Iterable[str], source: str, count: int) -> list[str]:
    top, size = list[str](), 0
    for line in islice((one for one in lines if one.strip(" \t")), count):
        # Binary files have no lines, and are told by their first bytes.
        if len(line) > limits.LINE_BYTES and "\0" not in line:
            raise InputError(f"{LONG_LINE} in {source}: {line[:60]!r}... {LONG_LINE_WAY_OUT}")
        top.append(line)
        size += len(line)
        if len(line) > limits.LINE_BYTES or (size > _HEAD_CHARACTERS and len(top) >= _LEAST_LINES):
            break
    return top
