"""The options that choose a log's features."""

from typing import Annotated

from pydantic import BeforeValidator, field_validator

from logsieve import limits
from logsieve.options.fields import Options, Texts, as_list, option


class Features(Options):
    """features (names or globs, comma-separated)"""

    features: Texts = option([], "COLS", "screen only these (default: all other columns)")
    exclude: Texts = option([], "COLS", "leave these out")
    categorical: Texts = option([], "COLS", "read these as categories")
    lists: Texts = option([], "COL=SEP", "split this text into a list; may be repeated")
    cross: Annotated[list[Texts], BeforeValidator(as_list)] = option(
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
