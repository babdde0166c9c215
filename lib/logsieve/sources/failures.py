"""Turns Spark's errors about the user's input into one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException

from logsieve.errors import InputError, shortened

_OF_THE_INPUT = re.compile(
    r"\[(FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER|CANNOT_MERGE_\w+|DATA_SOURCE_NOT_FOUND"
    r"|CAST_INVALID_INPUT|CANNOT_PARSE_TIMESTAMP|DIVIDE_BY_ZERO|ARITHMETIC_OVERFLOW"
    r"|CONFLICTING_\w+)[\w.]*\][^\n]*"
    r"|No FileSystem for scheme[^\n]*|[^\s]+ is not a Parquet file|Malformed ORC file [^\s]+"
    r"|Could not read footer[^\n]*|Permission denied[^\n]*"
    r"|could not verify (dictionary )?page integrity[^\n]*"
)
# Spark reports these under the same headings as a corrupt file or an unknown table.
_OF_THE_CLUSTER = re.compile(
    r"java\.net\.(Connect|Socket|NoRouteToHost)\w*Exception|OutOfMemoryError"
    r"|No space left on device|BlockMissingException|SdkClientException|TTransportException"
    r"|Unable to instantiate \S+MetaStoreClient"
)


@contextmanager
def reading_mistakes(subject: str, doing: str = "read") -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as failure:
        text = str(failure)
        if _OF_THE_CLUSTER.search(text):
            raise
        if known := _OF_THE_INPUT.search(text):
            text = known[0]
        elif not isinstance(failure, AnalysisException | IllegalArgumentException):
            raise
        cause = re.sub(r"^\[[\w.]+\] | ?SQLSTATE.*", "", text.strip().splitlines()[0])
        raise InputError(f"Cannot {doing} {subject}: {shortened(cause, 400)}") from None
