"""Every option, declared once: Python keywords, YAML keys and flags all come from these models."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from logsieve import limits
from logsieve.errors import InputError, suggestion


def _as_text(value: Any) -> Any:
    """YAML and Python callers write `positive: 1` and `positive: yes` without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Path) else value


def _as_list(value: Any) -> Any:
    if isinstance(value, Mapping):
        listed = {k: v if isinstance(v, list | tuple) else [v] for k, v in value.items()}
        return [f"{key}={_as_text(item)}" for key, items in listed.items() for item in items]
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _as_numbers(value: Any) -> Any:
    items = _as_list(value)
    return [
        part for item in items for part in (item.split(",") if isinstance(item, str) else [item])
    ]


def _as_threshold(value: Any) -> Any:
    try:
        return value if value == "rate" else float(value)
    except (TypeError, ValueError):
        raise ValueError("must be one number, or 'rate'") from None


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]


def option(default: Any, metavar: str | None, description: str, **bounds: Any) -> Any:
    return Field(default, title=metavar, description=description, **bounds)


class Options(BaseModel):
    """A group of options. Its docstring heads them in --help."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def conflicts(self) -> list[str]:
        return []


class Output(Options):
    """output"""

    out: Text | None = option(None, "OUT", "directory for the result tables")
    overwrite: bool = option(False, None, "replace what an earlier run wrote in OUT")


class Rows(Options):
    """label and rows"""

    label: Texts = option([], "COL", "the column to predict; `screen` takes several")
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

    def conflicts(self) -> list[str]:
        merged = bool(self.impressions or self.clicks)
        rules = {
            "Name the label with --label, or give --impressions and --clicks.": not merged
            and not self.label
            and getattr(self, "format", None) != "libsvm",
            "--impressions and --clicks go together.": merged
            and not (self.impressions and self.clicks),
            "--impressions and --clicks take the place of --label, --positive and --task.": merged
            and bool(self.label or self.positive or self.task not in (None, "classification")),
            f"--positive and --negative-rate need classes, not --task {self.task}.": self.task
            in ("regression", "ranking")
            and (self.positive is not None or self.negative_rate is not None),
        }
        return super().conflicts() + [message for message, broken in rules.items() if broken]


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
            name = codecs.lookup(encoding).name
        except LookupError:
            raise ValueError("must name an encoding, such as utf-16 or gbk") from None
        return name.replace("_", "-").replace("iso8859", "iso-8859").removesuffix("-sig")


class Running(Options):
    """running"""

    reader: Literal["auto", "direct", "general"] = option(
        "auto", None, "direct reads Parquet past the JVM; general reads anything through Spark"
    )
    master: str | None = option(None, "URL", "Spark master, if logsieve starts the session")
    shards: int | None = option(
        None, "N", "reducers for level counts (default: by input size)", ge=1, le=10_000
    )


class Features(Options):
    """features (names or globs, comma-separated)"""

    features: Texts = option([], "COLS", "screen only these (default: all other columns)")
    exclude: Texts = option([], "COLS", "leave these out")
    categorical: Texts = option([], "COLS", "read these as categories")
    lists: Texts = option([], "COL=SEP", "split this text into a list; may be repeated")
    cross: Annotated[list[Texts], BeforeValidator(_as_list)] = option(
        [], "A,B", "also screen the combinations of these, as A*B; may be repeated"
    )
    top_dimensions: int = option(
        1_000, "N", "of a vector or map, measure the N most promising", ge=1, le=limits.FEATURES
    )
    cap: Texts = option([], "COL=N", "use the buckets 0, 1, ..., N; may be repeated")
    buckets: int = option(16, "N", "quantile buckets for a number", ge=2, le=limits.BUCKETS)

    @field_validator("cap")
    @classmethod
    def _column_and_count(cls, caps: list[str]) -> list[str]:
        for cap in caps:
            name, _, count = cap.rpartition("=")
            if not (name and count.isdecimal() and 1 <= int(count) <= limits.BUCKETS):
                raise ValueError(f"must be COL=N, with N from 1 to {limits.BUCKETS:,}")
        return caps


class Segments(Options):
    """segments"""

    segment_by: Text | None = option(None, "COL", "also give the results for each value of this")


class Lift(Options):
    """what a feature must add to"""

    baseline: Text | None = option(
        None, "COL", "the production model's score; rank by gain over it"
    )
    unit: Text | None = option(None, "COL", "measure gain on unseen values of this, such as users")
    time: Text | None = option(None, "COL", "measure each day's gain from the days before it")
    group: Text | None = option(None, "COL", "judge features within this query or list")


class Sampling(Options):
    """pairs, from a sample of the rows"""

    sample_rows: int | None = option(
        None,
        "N",
        "0 for no pairs (default: 5,000 to 50,000, by the features)",
        ge=0,
        le=limits.SAMPLE_ROWS,
    )
    pairs: int = option(
        40, "N", "list the pairs among this many top features", ge=0, le=limits.SEARCHED_FEATURES
    )
    search_crosses: bool = option(False, None, "search all pairs for crosses worth naming")
    seed: int = option(0, "N", "seeds the sample and the folds of units", ge=0, lt=2**63)

    def conflicts(self) -> list[str]:
        no_sample = self.search_crosses and self.sample_rows == 0
        return super().conflicts() + ["--search-crosses needs a sample."] * no_sample


class Verdicts(Options):
    """verdicts"""

    suspect_gain: float = option(0.5, "SHARE", "suspect from this gain on", gt=0)
    suspect_share: float = option(
        0.25, "SHARE", "suspect if near-pure values hold this much of the rarer class", gt=0
    )
    sparse_coverage: float = option(0.01, "SHARE", "sparse below this coverage", ge=0, le=1)
    noise_nats: float = option(5.0, "NATS", "noise up to this much loss removed", ge=0)
    unstable_share: float = option(
        0.25,
        "SHARE",
        "unstable if less of the gain by row holds on other units or days",
        ge=0,
        le=1,
    )
    redundant_from: float = option(0.95, "R", "redundant from this SU or abs(r) on", gt=0)
    weak_gain: float = option(0.001, "SHARE", "weak below this gain", ge=0, le=1)


class Models(Options):
    """models"""

    score: Texts = option(
        [], "COL", "a model's scores or predicted classes; repeat it, or give a list or a glob"
    )
    trained_rate: float | None = option(
        None, "S", "correct the scores of models trained on this share of negatives", gt=0, le=1
    )

    def conflicts(self) -> list[str]:
        return super().conflicts() + ["Name the models with --score."] * (not self.score)


class Judging(Options):
    """metrics and comparison"""

    threshold: Annotated[list[float], BeforeValidator(_as_numbers)] = option(
        [],
        "T",
        "positive means score >= T; may be repeated (default: 0.5)",
        max_length=limits.THRESHOLDS,
    )
    classes: Texts = option([], "A,B,C", "for --score NAME=COL,COL,COL: each column's class")
    buckets: int = option(10, "N", "buckets for calibration", ge=2, le=limits.BUCKETS)
    exact_auc: bool = option(
        False, None, "where AUC is not exact, sort the scores in a second scan"
    )
    baseline: Text | None = option(None, "COL", "compare every other model with this one")
    unit: Text | None = option(None, "COL", "rows that share this, such as a user, go together")
    seed: int = option(0, "N", "seeds how rows or units are dealt to folds", ge=0, lt=2**63)


class Grouping(Options):
    """metrics within groups"""

    group: Text | None = option(None, "COL", "the query or user whose rows are ranked together")
    at: Annotated[
        list[Annotated[int, Field(ge=1, le=limits.LIST_DEPTH)]], BeforeValidator(_as_numbers)
    ] = option([], "K", "ranking metrics at this depth; may be repeated", max_length=100)
    group_weight: Literal["rows", "equal"] = option("rows", None, "how group AUC weighs the groups")
    ap_divisor: Literal["min", "relevant", "returned"] = option(
        "min", None, "divide AP@K by min(relevant, K), by relevant, or by min(list length, K)"
    )
    ndcg_gain: Literal["exponential", "linear"] = option(
        "exponential", None, "2^grade - 1, or grade"
    )
    empty_queries: Literal["skip", "zero"] = option(
        "skip", None, "for queries with nothing relevant"
    )
    unreturned: Text | None = option(None, "COL", "the query's relevant items that are in no row")
    null_scores: Literal["drop", "unreturned"] = option(
        "drop", None, "drop such a row for all models, or take it as an item not returned"
    )


class Voting(Options):
    """votes"""

    threshold: Annotated[float | Literal["rate"], BeforeValidator(_as_threshold)] = option(
        0.5, "T|rate", "a model votes positive at score >= T; 'rate' is the overall rate"
    )


class LogSettings(Output, Rows, Reading, Running):
    pass


class ScreenSettings(LogSettings, Features, Segments, Lift, Sampling, Verdicts):
    pass


class EvaluateSettings(LogSettings, Models, Segments, Judging, Grouping):
    def conflicts(self) -> list[str]:
        is_ranking = self.task == "ranking"
        rules = {
            "--at and --task ranking need --group.": (self.at or is_ranking) and not self.group,
            "--unreturned needs --at.": self.unreturned and not (self.at or is_ranking),
            "--null-scores unreturned needs --task ranking.": self.null_scores == "unreturned"
            and not is_ranking,
        }
        return super().conflicts() + [message for message, broken in rules.items() if broken]


class DiversitySettings(LogSettings, Models, Segments, Voting):
    pass


Settings = TypeVar("Settings", bound=Options)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def load_settings(model: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Lay the options over those of the file `given["config"]`. Report all mistakes at once."""
    options = {name: value for name, value in given.items() if value is not None}
    if path := options.pop("config", None):
        options = _read_config(Path(path)) | options
    try:
        settings = model(**options)
        mistakes = settings.conflicts()
    except ValidationError as invalid:
        mistakes = [_describe(dict(error), model) for error in invalid.errors()]
    if mistakes:
        raise InputError("\n".join(dict.fromkeys(mistakes)))
    return settings


def _read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            # Every scalar stays text, or `positive: no` and `missing: 007` would change meaning.
            options = yaml.load(file, yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the configuration {path}: {error}") from None
    if not isinstance(options, dict):
        raise InputError(f"The configuration {path} must be lines of `option: value`.")
    unset = ("", "~", "null")
    return {key.replace("-", "_"): value for key, value in options.items() if value not in unset}


def _describe(error: dict[str, Any], model: type[Options]) -> str:
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        return f"Unknown option {name!r}.{suggestion(name, model.model_fields)}"
    demand = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{flag(name)} {demand}, not {error['input']!r}."
