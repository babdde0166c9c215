"""Takes passwords, tokens and signatures out of whatever is recorded or printed.

A secret is known by its place in an address or a query, so text that an earlier release stored is
redacted in the same way. What is read, or computed with, is never redacted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

HIDDEN = "***"
# How the name of a secret ends. The first kind is one anywhere. The second may also be a column's
# name, so it counts only among parameters.
_PASSWORD = r"[\w.-]{0,80}(?:password|passwd|passphrase|pwd|secret|(?:secret|access|api)[_.-]?key)"
_TOKEN = rf"(?:{_PASSWORD}|[\w.-]{{0,80}}(?:token|signature|credentials?|authorization))"
_PARAMETER = rf"(?:{_TOKEN}|[\w.-]{{0,80}}key|sig|auth|pass|sas)"
# A value ends at a space, less the quotes and punctuation of the sentence around it.
_END = r"""['"`]+(?!\w)|\\['"]|[.,:)\]]*(?:\s|$)"""
# A command line spells a single quote with five characters.
_QUOTE = r"""(?:'"'"'|['"`])"""
_QUOTED = r"""(?:\\.|(?!(?P=quote))[^\\]|(?P=quote){2})+"""
_IN_ADDRESS = r"(?:(?!://)\S)"
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # s3a://id:secret@bucket, whose secret may hold / and @. In host:8020/a@b, 8020 is a port.
        rf"://[^\s/:\[]*:(?!\d+[/;?,])(?P<secret>{_IN_ADDRESS}+)@",
        # https://token@host. In abfss://container@account, the first part is no secret.
        r"https?://(?P<secret>[^\s/:@]+)@",
        r"jdbc:oracle:\w+:[^\s/@]+/(?P<secret>\S+)@",
        # A webhook's path is its secret.
        rf"https?://[^\s/]+/(?:api/)?(?:services|(?:web)?hooks?\w*)/(?P<secret>(?:(?!{_END}).)+)",
        # OPTIONS (token 'x'), WITH ('token' = 'x'), token => 'x' and password = 'x'.
        rf"(?:[(,{{]\s*{_QUOTE}?{_TOKEN}|(?<![\w.-]){_PASSWORD}){_QUOTE}?(?:\s*(?:=>?|:)|\s)\s*"
        rf"\\?(?P<quote>{_QUOTE})(?P<secret>{_QUOTED})",
        # sc://host/;token=x, ;PWD={x;y} and ?sig=x&y=1
        rf";\s*{_PARAMETER}=(?P<secret>\{{(?:[^}}]|\}}\}})*\}}|(?:Bearer |(?!{_END})[^;])+)",
        rf"[?&]{_PARAMETER}=(?P<secret>(?:(?!{_END})[^&])+)",
        rf"""(?<![\w./?&;-]){_PASSWORD}=(?!['">])(?P<secret>(?:(?!{_END})[^;])+)""",
    )
]
# Most text has none of these, and is passed over at once.
_SIGNS = re.compile(r"://|jdbc:|pass|pwd|secret|key|token|sig|credential|auth|sas=", re.IGNORECASE)
# The columns of other tables than `runs` that may quote an input.
_PROSE = ("why", "command")


def redacted(value: T) -> T:
    """Return a text, or lists and mappings of texts, with *** in place of each secret.

    >>> redacted("sc://host/;token=hunter2;use_ssl=true")
    'sc://host/;token=***;use_ssl=true'
    """
    if isinstance(value, Mapping):
        return cast(T, {redacted(key): redacted(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(T, (list if isinstance(value, list) else tuple)(map(redacted, value)))
    if not isinstance(value, str) or not _SIGNS.search(value):
        return value
    text: str = value
    for pattern in _SECRETS:
        text = pattern.sub(_hidden, text)
    return cast(T, text)


def _hidden(found: re.Match[str]) -> str:
    start, end = found.span("secret")
    return found.string[found.start() : start] + HIDDEN + found.string[end : found.end()]


def redacted_tables(tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    """Redact what result tables say of their run. The log's names and levels stay."""
    return {name: _redacted_table(table, name == "runs") for name, table in tables.items()}


def _redacted_table(table: pa.Table, is_runs: bool) -> pa.Table:
    for at, name in enumerate(table.column_names):
        if name in _PROSE or (is_runs and name not in ("label", "classes", "positive")):
            values = table[name].to_pylist()
            clean = list(map(_redacted_json, values)) if name == "settings" else redacted(values)
            if clean != values:
                column = table.from_pydict({name: clean}, table.select([at]).schema)[0]
                table = table.set_column(at, table.field(at), column)
    return table


def _redacted_json(text: str | None) -> str | None:
    """JSON's own quotes and escapes would hide where a secret ends."""
    given = json.loads(text or "null")
    return text if redacted(given) == given else json.dumps(redacted(given), ensure_ascii=False)


@contextmanager
def redacting_errors() -> Iterator[None]:
    """Redact any exception that passes, and its causes. This also serves as a decorator.

    An exception whose text cannot be changed, such as the JVM's, becomes a `RuntimeError`.
    """
    try:
        yield
    except Exception as error:
        clean = _redacted_error(error, set())
        if clean is error:
            raise
        raise clean from clean.__cause__


def _redacted_error(error: BaseException, seen: set[int]) -> BaseException:
    seen.add(id(error))
    for link in ("__cause__", "__context__"):
        if (earlier := getattr(error, link)) is not None and id(earlier) not in seen:
            suppressed = error.__suppress_context__
            setattr(error, link, _redacted_error(earlier, seen))
            error.__suppress_context__ = suppressed
    if not _has_secret(error):
        return error
    error.args = redacted(error.args)
    if isinstance(error, OSError):
        for name in ("strerror", "filename", "filename2"):
            if (text := getattr(error, name)) is not None:
                setattr(error, name, redacted(text))
    if not _has_secret(error):
        return error
    plain = RuntimeError(f"{type(error).__name__}: {redacted(str(error))}")
    plain.__cause__ = error.__cause__
    return plain.with_traceback(error.__traceback__)


def _has_secret(error: BaseException) -> bool:
    try:
        text = str(error)
    except Exception:  # The text of Py4J's errors comes from the JVM, which may be gone.
        return False
    return redacted(text) != text
