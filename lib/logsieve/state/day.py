"""What is stored of a day. These classes, and the states under them, are the stored format.

Their tags and fields are in users' files. The codec's docstring shows how to change one safely.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from logsieve.kernels.arrays import Floats
from logsieve.state.cells import Cells
from logsieve.state.codec import Storable
from logsieve.state.contract import Statistic
from logsieve.state.folds import UNIT_FOLDS
from logsieve.state.segments import WHOLE
from logsieve.state.subjects import SubjectStates

Held = TypeVar("Held")
LEAST_DAYS = 3
# The states of a segment's rows without a label are stored under its key with this before it.
UNLABELLED = "?"


@dataclass(frozen=True)
class BySegment(Storable, tag="BySegment"):
    """The states of one subject by segment, or one shard of them."""

    states: dict[str, Statistic]


@dataclass(frozen=True)
class DayColumn(
    Storable, tag="DayColumn", stored_names={"from_text": "spelled", "found_type": "held"}
):
    """How a feature was read on one day. The first fields are those of `Column` and `Feature`."""

    type: str
    from_text: bool
    shape: str
    as_number: bool
    as_category: bool
    cap: int | None
    parents: list[str]
    # The type that the scan found in its values. Days merge only where this is the same.
    found_type: str
    # The share of the weight in which it is present. Version 1 has none for a vector or map.
    coverage: float | None
    # Whether its rarest levels were pooled.
    is_cut: bool


@dataclass(frozen=True)
class Gauge(Storable, tag="Gauge", version=2, migrations={1: lambda old: old | {"segment": None}}):
    """One number of a day, such as a feature's coverage, to which later days are compared."""

    measure: str
    value: float
    # Its standard error from sampling alone.
    error: float
    feature: str | None = None
    model: str | None = None
    # "number" or "category": an integer is measured both ways.
    kind: str | None = None
    alerted: bool = False
    segment: str | None = None

    @property
    def series(self) -> tuple[str | None, ...]:
        return self.measure, self.feature, self.model, self.kind, self.segment


_DAY_MIGRATIONS = {
    1: lambda old: old | {"other_labels": []},
    2: lambda old: old | {"unlabelled": {}},
}


@dataclass(frozen=True)
class Day(Storable, tag="Day", version=3, migrations=_DAY_MIGRATIONS):
    """The index of a stored day: its settings, columns, totals and files."""

    date: str
    # The settings that shape the states. Days merge only where these agree.
    settings: dict[str, Any]
    # The Parquet files that hold the states, and each subject's bytes in memory.
    files: list[str]
    sizes: dict[str, int]
    # Every column that the log has had so far, and this day's features.
    names: list[str]
    columns: dict[str, DayColumn]
    # The row counts and label totals behind the features, as the one subject "totals".
    head: SubjectStates
    # Each model's columns, the rows that all models scored, and group sums by model and segment.
    models: dict[str, list[str]]
    scored: SubjectStates | None
    group_sums: dict[str, dict[str, dict[str, Floats]]]
    gauges: list[Gauge] = field(default_factory=list)
    # The same day for each further label.
    other_labels: list["Day"] = field(default_factory=list)
    # By segment, the totals of the rows without a label. Version 2 counted them only in the tally.
    unlabelled: dict[str, Cells] = field(default_factory=dict)

    @property
    def rows_without_label(self) -> int:
        return self.head.tally.excluded.get("no_label", 0)

    @property
    def counts_all_rows(self) -> bool:
        """Whether its states and gauges cover the rows without a label, if it had any."""
        return bool(self.unlabelled) or not self.rows_without_label

    def with_labels_as_written(self) -> "Day":
        """A day of version 1 has a float32 label widened, which would not match tonight's."""

        def written(states: SubjectStates) -> SubjectStates:
            numbers = states.labels.numbers
            numbers = numbers.as_written() if numbers.is_exact else numbers
            return replace(states, labels=replace(states.labels, numbers=numbers))

        scored = written(self.scored) if self.scored else None
        return replace(self, head=written(self.head), scored=scored)


def of_segment(segments: Mapping[str, Held], key: str) -> list[Held]:
    """Return what is held of one segment, or of them all if the key is that of all rows."""
    return [held for own, held in segments.items() if key in (own, WHOLE)]


def in_period(state: Held, period: int) -> Held:
    """Assign one day's state to the time fold `period`, as a scan with --time would have."""
    if isinstance(state, Cells):
        fold = np.broadcast_to(np.int64(period * UNIT_FOLDS), len(state))
        return replace(state, fold=fold if state.fold is None else fold + state.fold)
    value: Any = state
    if isinstance(state, Storable):
        value = type(state)(**in_period(vars(state), period))
    elif isinstance(state, dict):
        value = {key: in_period(item, period) for key, item in state.items()}
    elif isinstance(state, list):
        value = [in_period(item, period) for item in state]
    return value
