"""The options for reading a log."""

from __future__ import annotations

import codecs
import re
from typing import Literal

from pydantic import field_validator

from logsieve.options.declaring import Options, Text, Texts, option


class Reading(Options):
    """reading"""

    format: Text | None = option(
        None, "NAME", "parquet, orc, csv, tsv, json, libsvm or one of Spark's (default: detected)"
    )
    sep: Text | None = option(None, "CHAR", "field separator, or 'tab' (default: detected)")
    decimal: Literal[".", ","] | None = option(None, "MARK", "decimal mark (default: detected)")
    encoding: str = option("utf-8", "NAME", "encoding of text files")
    no_header: bool = option(False, None, "the first line is data; columns are _c0, _c1, ...")
    multiline: bool = option(False, None, "quoted values hold line breaks (default: detected)")
    date_order: Literal["dmy", "mdy"] | None = option(None, None, "how to read 01/02/2024")
    missing: Texts = option([], "[COL=]VALUE", "a value that means missing; may be repeated")
    not_missing: Texts = option([], "VALUE", "keep a usual marker, such as NA, as a value")
    json_field: Texts = option(
        [], "NAME", "a JSON field that the first lines lack; may be repeated"
    )
    derive: Texts = option([], "NAME=SQL", "add a column; may be repeated")
    where: str | None = option(None, "SQL", "read only the rows that meet this condition")

    @field_validator("derive")
    @classmethod
    def _name_and_sql(cls, derived: list[str]) -> list[str]:
        if not all(re.match(r"[^=<>!()]*[^=<>!()\s]\s*=\s*[^=\s]", one) for one in derived):
            raise ValueError("must be NAME=SQL")
        return derived

    @field_validator("sep")
    @classmethod
    def _one_character(cls, sep: str | None) -> str | None:
        if sep is None:
            return None
        sep = {"tab": "\t", "\\t": "\t", "\\x01": "\x01", "\\001": "\x01"}.get(sep, sep)
        sep = sep.strip(" ") or sep
        if len(sep) != 1 or sep in '"\r\n':
            raise ValueError("must be one character other than a quote or a line break")
        return sep

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except (LookupError, UnicodeError):
            raise ValueError("must name an encoding, such as utf-16 or gbk") from None
        # As both Python and Java spell it.
        name = codecs.lookup(encoding).name.replace("_", "-").removesuffix("-sig")
        return re.sub(r"-(le|be)$", r"\1", name.replace("iso8859", "iso-8859"))
