"""The options of `nightly`."""

from __future__ import annotations

import datetime
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, SecretStr

from logsieve import limits
from logsieve.errors import InputError
from logsieve.jobs.commands import Command
from logsieve.jobs.evaluate.options import EvaluateSettings, Grouping, Judging, Models
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.options.enriching import Enriching
from logsieve.options.fields import Options, Text, comma_separated, option

WEBHOOK = "LOGSIEVE_NOTIFY"
# Names a file that holds the URL. That is how conf/submit hands it to a driver on YARN.
WEBHOOK_FILE = f"{WEBHOOK}_FILE"
AlertName = Literal[
    "any",
    "volume",
    "missing_labels",
    "label_rate",
    "missing_day",
    "gain",
    "coverage",
    "psi",
    "scale",
    "unseen_levels",
    "model_metric",
    "column_added",
    "column_dropped",
    "column_retyped",
    "model_added",
    "model_dropped",
]


def _as_dates(value: Any) -> Any:
    """Turn a date, a pair of dates, or their text into "YYYY-MM-DD" or "FIRST..LAST"."""
    ends = value if isinstance(value, list | tuple) else str(value).split("..")
    try:
        first, last = map(_as_date, (ends[0], ends[0]) if len(ends) == 1 else ends)
    except ValueError:
        raise ValueError("must be YYYY-MM-DD, FIRST..LAST or yesterday") from None
    if not 0 <= (last - first).days < limits.PERIODS:
        raise ValueError(f"must run forward, over {limits.PERIODS:,} days at most")
    return str(first) if first == last else f"{first}..{last}"


def _as_date(value: Any) -> datetime.date:
    text = str(value).strip().removesuffix(" 00:00:00")
    if text.lower() == "yesterday":
        return datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(1)
    pattern = "%Y%m%d" if len(text) == 8 and text.isdecimal() else "%Y-%m-%d"
    return datetime.datetime.strptime(text, pattern).date()


class Scheduling(Options):
    """nights"""

    date: Annotated[str, BeforeValidator(_as_dates)] | None = option(
        None, "YYYY-MM-DD", "the day to read; FIRST..LAST backfills; or 'yesterday' (UTC)"
    )
    date_column: Text | None = option(None, "COL", "the column or partition that holds the date")
    window: int = option(
        7, "DAYS", "the tables cover this many days, up to the date", ge=1, le=limits.PERIODS
    )
    restate: int = option(
        0, "DAYS", "first read this many earlier days again, for late clicks", ge=0, le=90
    )
    fail_on: Annotated[list[AlertName], BeforeValidator(comma_separated)] = option(
        [], "ALERT", f"exit with 3 on these alerts: {', '.join(get_args(AlertName))}"
    )
    time: Text | None = option(
        None, "COL", "each row's time, for --history and `asof` (default: the evident one)"
    )
    notify: SecretStr | None = Field(
        None,
        title="URL",
        description=f"post the alerts to this webhook (default: the variable {WEBHOOK})",
        exclude=True,
    )
    keep: int | None = option(
        None,
        "DAYS",
        "remove older days and their tables, unless the window needs them",
        ge=1,
        le=limits.HISTORY_DAYS,
    )
    states: Text | None = option(None, "DIR", "where the days are stored (default: OUT/_states)")
    moved: bool = option(
        False, None, "INPUT, OUT or a --join has a new address; go on with the stored days"
    )
    kept_levels: int = option(
        1_000_000, "N", "store this many of a column's most frequent levels a day", ge=1
    )
    baseline: Text | None = option(
        None,
        "COL",
        "the production model's score: rank features by gain over it, and compare models with it",
    )
    group: Text | None = option(
        None, "COL", "for the models: the query or user whose rows are ranked together"
    )


class NightlySettings(Scheduling, ScreenSettings, Models, Judging, Grouping):
    not_offered: ClassVar[frozenset[str]] = frozenset(
        {"overwrite", "exact_auc", "write_transforms"}
    )

    @property
    def dates(self) -> list[datetime.date]:
        ends = [datetime.date.fromisoformat(end) for end in (self.date or "").split("..")]
        return [ends[0] + datetime.timedelta(n) for n in range((ends[-1] - ends[0]).days + 1)]

    @property
    def webhook(self) -> str:
        url = self.notify.get_secret_value() if self.notify else os.environ.get(WEBHOOK, "")
        if not url and (file := os.environ.get(WEBHOOK_FILE)):
            try:
                url = Path(file).read_text("utf-8", "replace")
            except OSError as error:  # The variable may hold the URL itself, so it is not shown.
                raise InputError(
                    f"Cannot read the file that {WEBHOOK_FILE} names: {error.strerror}."
                ) from None
        return url.strip()

    @property
    def of_models(self) -> EvaluateSettings | None:
        """The settings of the models, of which a baseline alone is one. --buckets is left out."""
        if not (self.score or self.baseline):
            return None
        shared = {n: getattr(self, n) for n in EvaluateSettings.model_fields if n != "buckets"}
        shared |= dict(Enriching(), fail_on=[])
        if not self.score or self.score == [self.baseline]:
            shared |= {"score": [self.baseline], "baseline": None}
        return EvaluateSettings.model_construct(**shared)

    def conflicts(self) -> list[str]:
        models = self.of_models
        rules = {
            f"--notify, or {WEBHOOK}, must be an http:// or https:// URL.": self.webhook
            and not re.fullmatch(r"https?://[!-~]+", self.webhook),
            "Name the day with --date.": not self.date,
            "Name the column or partition of the date with --date-column.": not self.date_column,
            "Name where the days and their tables are kept with --out.": not self.out,
            "--group and --at judge models. Name them with --score.": (self.group or self.at)
            and not models,
            "A night holds out whole days by itself. --time serves only --history and `asof`.": (
                (self.time or "none").casefold() != "none" and not self.needs_time
            ),
        }
        shared = [m for m in super().conflicts() if m != Models.NO_SCORE]
        broken = [message for message, broken in rules.items() if broken]
        return shared + broken + (models.conflicts() if models else [])


COMMANDS = [
    Command(
        "nightly",
        NightlySettings,
        "read one day, store its states, and write the tables and alerts of a window",
        "INPUT --date YYYY-MM-DD --date-column COL --window DAYS --label COL --out OUT",
        run="logsieve.jobs.nightly.main:run_nightly",
        show="logsieve.jobs.nightly.view:show_nights",
    ),
]
