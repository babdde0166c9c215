"""The steps under `transforms:` in a configuration: each op's options, and its columns' names."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, ValidationError

from logsieve import limits
from logsieve.errors import suggestion
from logsieve.options.fields import Options, Text, Texts, as_list
from logsieve.options.loading import describe

PLACEHOLDER = "{column}"
# A new column is named after at most this many input columns.
MOST_NAMED = 3
MOST_NEW_COLUMNS = 10_000
MOST_ONE_HOT = 1_000
MOST_DEPTH = 20
MOST_EMBEDDED_ROWS = 10_000
RowStat = Literal["mean", "median", "mode", "max", "min", "skewness", "kurtosis"]

_SYNONYMS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_SYNONYMS |= {"−": "subtract", "×": "multiply", "÷": "divide", "skew": "skewness"}
_SYNONYMS |= {"minmax": "min_max", "uniform": "width", "equal_width": "width", "t_sne": "tsne"}
_SYNONYMS |= {"onehot": "one_hot", "column": "columns"}
_TUKEY_FENCE = 1.5


def _word(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    word = given.strip().casefold()
    word = _SYNONYMS.get(word, word).replace("-", "_").replace(" ", "_")
    return _SYNONYMS.get(word, word)


def _words(given: Any) -> Any:
    return [_word(one) for one in as_list(given)]


def _fence(given: Any) -> Any:
    switches = {"true": _TUKEY_FENCE, "yes": _TUKEY_FENCE, "false": None, "no": None}
    return switches.get(str(given).lower(), given)


Word, Words, Listed = BeforeValidator(_word), BeforeValidator(_words), BeforeValidator(as_list)
Share = Annotated[float, Field(ge=0, le=1)]
Buckets = Annotated[int, Field(ge=2, le=limits.BUCKETS)]


class Step(Options):
    op: str
    columns: Texts = Field(default=[])
    name: Text | None = None

    def rules(self) -> dict[str, bool]:
        """Map the message of each conflict between options to whether the step has it."""
        return {}

    def has(self, option: str) -> bool:
        return option in self.model_fields_set

    def stem(self, columns: Sequence[str]) -> str:
        """Return the new column's name, or the common start of the names if there are several."""
        joined = "_".join(columns)
        if self.name:
            return self.name.replace(PLACEHOLDER, joined)
        return f"{joined}_{self.op}" if len(columns) <= MOST_NAMED else self.op


class Clip(Step):
    lower: float | None = None
    upper: float | None = None
    quantiles: Annotated[list[Share], Listed] = Field(default=[0.01, 0.99])

    def rules(self) -> dict[str, bool]:
        bounds = [bound for bound in (self.lower, self.upper) if bound is not None]
        return {
            "Give lower and upper, or quantiles, not both.": bool(bounds) and self.has("quantiles"),
            "lower must not be above upper.": bounds != sorted(bounds),
            "quantiles must be two rising shares, such as [0.01, 0.99].": len(self.quantiles) != 2
            or not _rises(self.quantiles),
        }


class Binarize(Step):
    threshold: float = 0.0


class Bin(Step):
    method: Annotated[Literal["quantile", "width"], Word] = "quantile"
    bins: Buckets = 16
    edges: Annotated[list[float], Listed] = Field(default=[])

    def rules(self) -> dict[str, bool]:
        return {
            "edges take the place of method and bins.": self.has("edges")
            and (self.has("method") or self.has("bins")),
            f"edges must be 1 to {limits.BUCKETS:,} rising numbers.": self.has("edges")
            and not (0 < len(self.edges) <= limits.BUCKETS and _rises(self.edges)),
        }


class Scale(Step):
    method: Annotated[Literal["standard", "min_max", "robust"], Word] = "standard"


class Impute(Step):
    method: Annotated[Literal["mean", "median", "constant"], Word] = "mean"
    value: float | None = None
    outliers: Annotated[Annotated[float, Field(ge=0)] | None, BeforeValidator(_fence)] = None

    def rules(self) -> dict[str, bool]:
        is_constant = self.method == "constant"
        return {
            "method: constant needs a value.": is_constant and self.value is None,
            f"value does not go with method: {self.method}.": self.value is not None
            and self.has("method")
            and not is_constant,
        }


class Cross(Step):
    operator: Annotated[list[Literal["add", "subtract", "multiply", "divide"]], Words] = Field(
        default=[]
    )


class RowStats(Step):
    stats: Annotated[list[RowStat], Words] = Field(default=list(get_args(RowStat)), min_length=1)


class Embedding(Step):
    dimensions: int = Field(2, ge=1, le=50)
    neighbors: int = Field(10, ge=1, le=200)
    sample_rows: int = Field(2_000, ge=10, le=MOST_EMBEDDED_ROWS)
    standardize: bool = True

    def rules(self) -> dict[str, bool]:
        return {"neighbors must be fewer than sample_rows.": self.neighbors >= self.sample_rows}


class Tsne(Embedding):
    dimensions: int = Field(2, ge=1, le=3)
    perplexity: float = Field(30.0, gt=0)

    def rules(self) -> dict[str, bool]:
        too_high = self.perplexity >= self.sample_rows
        return super().rules() | {"perplexity must be below sample_rows.": too_high}


class OneHot(Step):
    top: int | None = Field(None, ge=1, le=MOST_ONE_HOT)


class Hierarchical(Step):
    separator: Text | None = Field(None, min_length=1)
    depth: int | None = Field(None, ge=1, le=MOST_DEPTH)
    lengths: Annotated[list[Annotated[int, Field(ge=1, le=10_000)]], Listed] = Field(default=[])
    prefixes: bool = True

    def rules(self) -> dict[str, bool]:
        return {
            "Give either a separator, for paths, or lengths, for codes.": bool(self.separator)
            == bool(self.lengths),
            "depth goes with a separator.": bool(self.depth and self.lengths),
            "lengths must rise: each is where a level ends.": not _rises(self.lengths),
        }


class Hash(Step):
    buckets: int = Field(2**20, ge=1, lt=2**31)


class Woe(Step):
    buckets: Buckets | None = None


class TargetMean(Woe):
    smoothing: float = Field(20.0, ge=0)


OPS: dict[str, type[Step]] = {
    **dict.fromkeys(["identity", "log1p", "expm1", "sqrt", "square", "rank"], Step),
    **{"clip": Clip, "binarize": Binarize, "bin": Bin, "scale": Scale, "impute": Impute},
    **{"cross": Cross, "row_stats": RowStats, "tsne": Tsne},
    **dict.fromkeys(["lle", "spectral"], Embedding),
    **dict.fromkeys(["ordinal", "count", "count_rank"], Step),
    **{"one_hot": OneHot, "hierarchical": Hierarchical, "hash": Hash},
    **{"woe": Woe, "target": TargetMean},
}


def read_step(given: Any) -> tuple[Step, list[str]]:
    """Return the step and its mistakes. Invalid options are dropped, so checks can go on."""
    if not isinstance(given, Mapping):
        return Step(op=""), [f"Write it as {{op: ..., columns: [...]}}, not {given!r}."]
    options = {
        str(_word(key)): value.tolist() if hasattr(value, "tolist") else value
        for key, value in given.items()
        if value is not None and (key == "separator" or str(value) not in ("", "~", "null"))
    }
    op = options["op"] = str(_word(options.get("op", "")))
    mistakes = [] if options.get("columns") else ["Name its columns."]
    if op not in OPS:
        nearest = suggestion(op, OPS) or f" The ops are {', '.join(OPS)}."
        mistakes.append((f"Unknown op {op!r}." if op else "Name its op.") + nearest)
        options = {key: options[key] for key in Step.model_fields if key in options} | {"op": ""}
    model = OPS.get(op, Step)
    try:
        step = model(**options)
    except ValidationError as invalid:
        mistakes += [describe(dict(error), model, str) for error in invalid.errors()]
        wrong = {error["loc"][0] for error in invalid.errors()}
        return model(**{k: v for k, v in options.items() if k not in wrong}), mistakes
    return step, mistakes + [mistake for mistake, made in step.rules().items() if made]


def output_names(step: Step, stem: str) -> list[str]:
    """Name the step's new columns. Return no names if they depend on the data."""
    parts: Iterable[object]
    if isinstance(step, OneHot):
        parts = []
    elif isinstance(step, Hierarchical):
        parts = range(1, (step.depth or len(step.lengths)) + 1)
    elif isinstance(step, Embedding):
        parts = range(1, step.dimensions + 1)
    elif isinstance(step, Cross) and len(step.operator) > 1:
        parts = step.operator
    elif isinstance(step, RowStats) and len(step.stats) > 1:
        parts = step.stats
    else:
        return [stem]
    return [f"{stem}_{part}" for part in parts]


def claim_names(names: Iterable[str], taken: set[str]) -> list[str]:
    """Add the names to `taken`, with a suffix such as _2 where needed. Like Spark, ignore case."""
    found = []
    for name in names:
        tries = (f"{name}_{number}" if number > 1 else name for number in count(1))
        found.append(next(one for one in tries if one.casefold() not in taken))
        taken.add(found[-1].casefold())
    return found


def in_step(number: int, step: Step, mistakes: Sequence[str]) -> list[str]:
    place = f"Step {number} ({step.op})" if step.op else f"Step {number}"
    return [f"{place}: {mistake}" for mistake in mistakes]


def _rises(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))
