"""The options that every command shares."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from logsieve.locations import is_path
from logsieve.options.enriching import Enriching
from logsieve.options.fields import Options, Text, Texts, option


class Reading(Options):
    """reading"""

    format: Text | None = option(
        None, "NAME", "parquet, orc, csv, tsv, json, libsvm or one of Spark's (default: detected)"
    )
    sep: Text | None = option(None, "CHAR", "separator, 'tab' or 'spaces' (default: detected)")
    decimal: Literal[".", ","] | None = option(None, "MARK", "decimal mark (default: detected)")
    encoding: str = option("utf-8", "NAME", "encoding of text files")
    no_header: bool = option(False, None, "the first line is data; columns are _c0, _c1, ...")
    multiline: bool = option(False, None, "quoted values hold line breaks (default: detected)")
    date_order: Literal["dmy", "mdy"] | None = option(None, None, "how to read 01/02/2024")
    missing: Texts = option([], "[COL=]VALUE", "a value that means missing; may be repeated")
    not_missing: Texts = option([], "VALUE", "keep a usual marker, such as NA, as a value")
    json_field: Texts = option(
        [], "NAME", "a JSON field that a warning names as unread; may be repeated"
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
        if sep is None or sep == "spaces":
            return sep
        sep = {"tab": "\t", "\\t": "\t", "\\x01": "\x01", "\\001": "\x01"}.get(sep, sep)
        sep = sep.strip(" ") or sep
        if len(sep) != 1 or sep in '"\r\n':
            raise ValueError("must be 'spaces', or one character other than a quote or line break")
        return sep

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except (LookupError, UnicodeError):
            raise ValueError("must name an encoding, such as utf-16 or gbk") from None
        # Return the name in a form that both Python and Java accept.
        name = codecs.lookup(encoding).name.replace("_", "-").removesuffix("-sig")
        return re.sub(r"-(le|be)$", r"\1", name.replace("iso8859", "iso-8859"))


class Output(Options):
    """output"""

    out: Text | None = option(None, "OUT", "directory for the result tables, or table:db.prefix")
    overwrite: bool = option(False, None, "replace what an earlier run wrote in OUT")
    report: bool = option(False, None, "also write OUT/report.html")
    mlflow: Text | None = option(None, "EXPERIMENT", "also log the run to this MLflow experiment")

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        if self.report and not is_path(self.out):
            found.append("--report needs a directory as --out.")
        return found


class Rows(Options):
    """label and rows"""

    label: Texts = option(
        [], "COL", "the column to predict; `screen`, `select` and `nightly` take several"
    )
    positive: Text | None = option(None, "VALUE", "the positive class; all others are negative")
    task: Literal["classification", "regression", "ranking"] | None = option(
        None, None, "by default two values or text mean classes, and other numbers regression"
    )
    weight: Text | None = option(None, "COL", "each row's weight")
    impressions: Text | None = option(None, "COL", "for merged rows: how many events each holds")
    clicks: Text | None = option(None, "COL", "for merged rows: how many of them are positive")
    negative_rate: float | None = option(
        None, "S", "the share of negatives that was kept; each then weighs 1/S", gt=0, le=1
    )

    @property
    def label_spellings(self) -> list[str]:
        """Every name that may be a label's, before the columns are known. It may hold a comma."""
        given = [*self.label, self.clicks or ""]
        names = (name for one in given for name in (one, *map(str.strip, one.split(","))))
        return list(dict.fromkeys(filter(None, names)))

    def conflicts(self) -> list[str]:
        found, merged = super().conflicts(), self.impressions or self.clicks
        wants_numbers = self.task in ("regression", "ranking")
        if not merged and not self.label and getattr(self, "format", None) != "libsvm":
            found.append("Name the label with --label, or give --impressions and --clicks.")
        if merged and not (self.impressions and self.clicks):
            found.append("--impressions and --clicks go together.")
        if merged and (self.label or self.positive or wants_numbers):
            found.append(
                "--impressions and --clicks take the place of --label, --positive and --task."
            )
        if wants_numbers and (self.positive is not None or self.negative_rate is not None):
            found.append(f"--positive and --negative-rate need classes, not --task {self.task}.")
        return found


class Running(Options):
    """running"""

    reader: Literal["auto", "direct", "general"] = option(
        "auto", None, "direct reads Parquet with pyarrow; general reads anything through Spark"
    )
    master: str | None = option(None, "URL", "Spark master, if logsieve starts the session")
    shards: int | None = option(
        None, "N", "reducers for level counts (default: by input size)", ge=1, le=10_000
    )


def _joined(names: Any) -> Any:
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


class Segments(Options):
    """segments"""

    segment_by: Annotated[Text, BeforeValidator(_joined)] | None = option(
        None, "COLS", "also give the results for each value of this, or each combination of these"
    )


class LogSettings(Output, Rows, Reading, Enriching, Running, Segments):
    pass


class RecipeSettings(LogSettings):
    """Opens the log of a fit, whose --categorical also says how the keys of a join are compared."""

    categorical: Texts = Field(default=[])
    # Without a label, a name that a text file's header must hold.
    known_name: str = ""
