"""A configuration for `transform fit`, from the features that a screen keeps, or a choice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from logsieve.errors import InputError, listing
from logsieve.features.steps.pipeline import SUPERVISED
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.transform.steps import MOST_NAMED, claim_names
from logsieve.options.enriching import Enriching
from logsieve.options.log import Reading, Rows
from logsieve.redaction import redacted
from logsieve.sources.log import Log
from logsieve.sources.roles import choose_labels
from logsieve.state.features import Feature
from logsieve.store.folders import full_path, open_folder, writing

_HEADINGS = (
    "# The features that `logsieve screen` keeps, strongest first.",
    "# The features that `logsieve select` chose, after those in use.",
)
_ENCODINGS = {"binary": "woe", "continuous": "target", "multiclass": "count"}
# If a number's best r² is below this share of its gain, it is also encoded by bucket.
_STRAIGHT = 0.25

Row = Mapping[str, Any]


class Suggestions:
    """Create this before the scan, so that a file that cannot be written is refused early."""

    def __init__(self, log: Log, settings: ScreenSettings) -> None:
        if len(choose_labels(log, settings)) > 1:
            raise InputError("--write-transforms takes one label. Run once for each.")
        self._settings, self._path = settings, settings.write_transforms or ""
        spark = log.frame.sparkSession
        parent, _, self._name = full_path(spark, self._path).rpartition("/")
        self._folder = open_folder(spark, parent + "/")
        # The fit must not look for the time again, in an input that may have other columns.
        self._time = log.time_names[0] if log.time_names else settings.time
        self._own = {column.name for column in log.columns if column.shape == "single"}
        self._taken = {name.casefold() for name in log.names}
        self._steps: list[dict[str, Any]] = []
        self._binned: dict[str, str] = {}
        if self._folder.exists(self._name):
            if not settings.overwrite:
                raise InputError(f"{self._path} already exists. Name another, or add --overwrite.")
            if not self._was_written_by_screen():
                raise InputError(
                    f"No screen wrote {self._path}, so --overwrite will not replace it."
                )

    def write(
        self,
        rows: Sequence[Row],
        features: Sequence[Feature],
        task: str,
        chosen: Sequence[str] | None = None,
    ) -> None:
        """Write the file, given the rows of the table `features`, and perhaps a choice of them."""
        by_name = {row["feature"]: row for row in rows if row["segment"] is None}
        plain = {
            feature.name: feature
            for feature in features
            if all(
                column.name in self._own and column.shape == "single"
                for column in feature.parents or [feature.column]
            )
        }
        kept = [name for name, row in by_name.items() if row["verdict"] == "keep"]
        kept = kept if chosen is None else list(chosen)
        for name in kept:
            if name in plain:
                self._add_feature(plain[name], by_name, _ENCODINGS[task])

        needs_label = any(step["op"] in SUPERVISED for step in self._steps)
        settings = self._settings
        shared = {*Reading.model_fields, "join", *(["unit"] if needs_label else [])}
        shared |= {*Rows.model_fields} if needs_label or settings.history else set()
        shared |= {*Enriching.model_fields} if settings.needs_time else set()
        options = self._settings.model_dump(include=shared, exclude_defaults=True)
        if self._time and (needs_label or settings.needs_time):
            options["time"] = self._time
        if "join" in options:
            options["join"] = redacted(options["join"])
        used = {name for step in self._steps for name in step["columns"]}
        forced = [
            name
            for name, feature in plain.items()
            if name in used and not feature.as_number and feature.column.type != "text"
        ]
        options |= {"categorical": forced} if forced else {}
        lines = [
            _HEADINGS[chosen is not None],
            "# logsieve transform fit INPUT... --config FILE --out FITTED",
        ]
        if left_out := [name for name in kept if name not in plain]:
            lines.append(f"# Kept too, but no plain columns of the log: {listing(left_out, 100)}")
        document = options | {"transforms": self._steps}
        text = yaml.safe_dump(
            document, allow_unicode=True, sort_keys=False, default_flow_style=None
        )
        with writing(self._path):
            self._folder.write(self._name, "\n".join([*lines, text]).encode())

    def _add_feature(self, feature: Feature, rows: Mapping[str, Row], encoding: str) -> None:
        row = rows[feature.name]
        if feature.parents:
            parents = [parent.name for parent in feature.parents]
            for name in parents:
                if rows[name]["type"] == "float" and name not in self._binned:
                    self._binned[name] = self._add("bin", [name])
            self._add(encoding, [self._add("cross", [self._binned.get(p, p) for p in parents])])
        elif row["kind"] == "category":
            self._add(encoding, [feature.name])
        else:
            best = row["best_transform"]
            self._add(best if isinstance(best, str) else "identity", [feature.name])
            r, gain = row["pearson_transformed"], row["gain"]
            if isinstance(r, float) and isinstance(gain, float) and r * r < _STRAIGHT * gain:
                self._add(encoding, [feature.name], buckets=self._settings.buckets)

    def _add(self, op: str, columns: list[str], **options: int) -> str:
        usual = "_".join([*columns, op])
        [name] = claim_names([usual], self._taken)
        is_usual = name == usual and len(columns) <= MOST_NAMED
        named = {} if is_usual else {"name": name}
        self._steps.append({"op": op, "columns": columns, **options, **named})
        return name

    def _was_written_by_screen(self) -> bool:
        try:
            return self._folder.read(self._name).startswith(tuple(map(str.encode, _HEADINGS)))
        except OSError:
            return False
