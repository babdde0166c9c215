"""The options that every command shares."""

from __future__ import annotations

from typing import Literal

from logsieve.locations import is_path
from logsieve.options.declaring import Options, Text, Texts, option
from logsieve.options.input import Reading


class Output(Options):
    """output"""

    out: Text | None = option(None, "OUT", "directory for the result tables, or table:db.prefix")
    overwrite: bool = option(False, None, "replace what an earlier run wrote in OUT")
    report: bool = option(False, None, "also write OUT/report.html")

    def conflicts(self) -> list[str]:
        homeless = self.report and not is_path(self.out)
        return super().conflicts() + ["--report needs a directory as --out."] * homeless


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


class Running(Options):
    """running"""

    reader: Literal["auto", "direct", "general"] = option(
        "auto", None, "direct reads Parquet past the JVM; general reads anything through Spark"
    )
    master: str | None = option(None, "URL", "Spark master, if logsieve starts the session")
    shards: int | None = option(
        None, "N", "reducers for level counts (default: by input size)", ge=1, le=10_000
    )


class Segments(Options):
    """segments"""

    segment_by: Text | None = option(None, "COL", "also give the results for each value of this")


class LogSettings(Output, Rows, Reading, Running, Segments):
    pass
