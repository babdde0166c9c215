"""The options of `transform`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from logsieve.features.steps.pipeline import SUPERVISED
from logsieve.jobs.commands import Command
from logsieve.jobs.transform.steps import in_step, read_step
from logsieve.locations import is_path
from logsieve.options.enriching import Enriching
from logsieve.options.fields import Options, Text, Texts, option
from logsieve.options.log import LogSettings, Reading, RecipeSettings, Rows, Running


def _steps(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class Destination(Options):
    """output"""

    out: Text | None = option(None, "OUT", "directory to write; for apply, also table:db.name")
    overwrite: bool = option(False, None, "replace what an earlier run wrote in OUT")


class Fitting(Options):
    """transforms (list them under `transforms:` in the --config file)"""

    # The job validates the steps, so that it can report their mistakes and unknown columns at once.
    transforms: Annotated[list[Any], BeforeValidator(_steps)] = Field(default=[])
    columns: Texts = option(
        [], "COLS", "add only these of the derived, joined, history and steps' columns"
    )
    categorical: Texts = option([], "COLS", "read these columns as categories, not as numbers")
    folds: int | None = option(
        None, "N", "without a time, hold the fit's rows out in N folds (default: 5)", ge=2, le=20
    )
    unit: Text | None = option(None, "COL", "without a time, keep this id's rows in one fold")
    mlflow: Text | None = option(None, "EXPERIMENT", "also log the fit as a model in MLflow")
    seed: int = option(0, "N", "seeds the folds and the embeddings", ge=0, lt=2**31)


class FitSettings(Destination, Fitting, Rows, Reading, Enriching, Running):
    label: Texts = option([], "COL", "the column to predict, for woe and target")

    @property
    def is_supervised(self) -> bool:
        return any(read_step(step)[0].op in SUPERVISED for step in self.transforms)

    def conflicts(self) -> list[str]:
        of_label = any(not history.of for history in self.history)
        if not (self.label or self.impressions or self.clicks or of_label):
            # Only some ops need a label, and each of them says so.
            return self.model_copy(update={"label": ["any"]}).conflicts()
        if (self.label_delay or self.label_time) and not self.history:
            # Here woe and target wait for labels too.
            return self.model_copy(update={"label_delay": None, "label_time": None}).conflicts()
        mistakes = super().conflicts()
        if not (self.transforms or self.history or self.join or self.derive):
            mistakes.append(
                "List the steps under `transforms:` in the --config file, or give a --history, a "
                "--join or a --derive."
            )
        return mistakes

    @staticmethod
    def later_mistakes(options: Mapping[str, Any]) -> list[str]:
        steps = map(read_step, _steps(options.get("transforms", [])))
        return [line for number, read in enumerate(steps, 1) for line in in_step(number, *read)]


class Applying(Options):
    """transforms"""

    fitted: Text | None = option(None, "FITTED", "the directory that `transform fit` wrote")
    out_of_fold: bool = option(
        False, None, "these are rows of the fit (default: they are recognised)"
    )
    master: str | None = option(None, "URL", "Spark master, if logsieve starts the session")


class ApplySettings(Destination, Applying, Reading, Enriching):
    # The fit's history is computed again as it was.
    not_offered: ClassVar[frozenset[str]] = frozenset(Enriching.model_fields) - {"time", "join"}

    @property
    def has_fitted_rows(self) -> bool | None:
        """What --out-of-fold says, or None if it was not given."""
        return self.out_of_fold if "out_of_fold" in self.model_fields_set else None

    def conflicts(self) -> list[str]:
        mistakes = super().conflicts()
        if not self.fitted:
            mistakes.append("Name the directory that `transform fit` wrote with --fitted.")
        return mistakes


class SnapshotSettings(ApplySettings):
    not_offered: ClassVar[frozenset[str]] = ApplySettings.not_offered | {"out_of_fold"}

    def conflicts(self) -> list[str]:
        mistakes = super().conflicts()
        if not is_path(self.out):
            mistakes.append("Name a directory for the snapshot with --out.")
        return mistakes


def log_settings(settings: FitSettings | ApplySettings, column: str = "") -> LogSettings:
    """Return the settings that open the input.

    A text file's header is found by the label's name. If there is no label, `column` stands in.
    """
    shared = set(RecipeSettings.model_fields) - set(Destination.model_fields)
    options = {name: value for name, value in settings if name in shared}
    options["label"] = options.get("label") or options.get("clicks") or []
    if not options["label"]:
        options["known_name"] = column
    if not (settings.needs_time or (isinstance(settings, FitSettings) and settings.is_supervised)):
        options["time"] = "none"
    if isinstance(settings, FitSettings) and settings.is_supervised and settings.reader == "direct":
        options["reader"] = "auto"  # Spark may have to deal the rows to their folds.
    return RecipeSettings(**options)


COMMANDS = [
    Command(
        "transform fit",
        FitSettings,
        "learn a list of feature transforms from a log",
        "INPUT... --config FILE --out FITTED",
        run="logsieve.jobs.transform.main:run_fit",
        show="logsieve.jobs.transform.view:show_fit",
    ),
    Command(
        "transform apply",
        ApplySettings,
        "add the fitted transforms' columns to a log",
        "INPUT... --fitted FITTED --out OUT",
        run="logsieve.jobs.transform.main:run_apply",
        show="logsieve.jobs.transform.view:show_applied",
    ),
    Command(
        "transform snapshot",
        SnapshotSettings,
        "save the histories and side tables that a server needs for a fit",
        "INPUT... --fitted FITTED --out SNAPSHOT",
        run="logsieve.jobs.transform.snapshot.main:run_snapshot",
        show="logsieve.jobs.transform.view:show_snapshot",
    ),
]
