"""How places are written: a path, a URI, a catalog table (`table:`) or a query (`sql:`).

Spark and Hadoop take a path as it is, with or without a scheme. Only a URI is percent-encoded.
"""

import re
from urllib.parse import quote

TABLE, QUERY = "table:", "sql:"


def is_table(place: str | None) -> bool:
    return (place or "").startswith(TABLE)


def is_path(place: str | None) -> bool:
    return bool(place) and not (place or "").startswith((TABLE, QUERY))


def without_file_scheme(path: str) -> str:
    """Return `/log` for `file:/log` and `file:///log`, and any other path as it is."""
    return re.sub("^file:(/*(?=/))?", "", path)


def with_file_scheme(path: str) -> str:
    """Mark an absolute path as local, since the session's default file system may be HDFS."""
    path = without_file_scheme(path)
    return f"file://{path}" if path.startswith("/") else path


def as_uri(path: str) -> str:
    """Return `file:///log/a%20b` for `/log/a b`."""
    return quote(with_file_scheme(path), safe="/:@")
