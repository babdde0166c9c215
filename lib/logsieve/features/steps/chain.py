"""Turns a fit's steps into stages, each of which reads input columns or earlier outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from logsieve.columns.reading import Reading
from logsieve.features.stages import Made, RowStage, as_arrow
from logsieve.features.steps.level_ops import level_step
from logsieve.features.steps.number_ops import number_step
from logsieve.features.steps.pipeline import Transform

_OF_A_STEP = Reading("a step's output", "text")


class Chain:
    """`source` gives the slot of an input column, and how to read it."""

    def __init__(self, source: Callable[[str], tuple[str, Reading]]) -> None:
        self._source = source
        self.stages: dict[str, RowStage] = {}
        # By name, the slot of each output, and whether it holds numbers.
        self.outputs: dict[str, tuple[str, bool]] = {}
        # For each slot that holds an input as it is read: the input's name, and what it is read as.
        self.inputs: dict[str, tuple[str, str]] = {}

    def read(self, name: str, reads: str) -> str:
        """Return the slot of a column as "number" or as "level"."""
        if name not in self.outputs:
            slot, reading = self._source(name)
            self.inputs[f"{slot}_{reads}s"] = name, reads
        elif (made := self.outputs[name])[1] == (reads == "number"):
            return made[0]
        else:
            slot, reading = made[0], _OF_A_STEP
        function = reading.numbers if reads == "number" else reading.levels
        return self.add(f"{slot}_{reads}s", [slot], lambda column: function(as_arrow(column)))

    def add(self, slot: str, needs: Sequence[str], function: Callable[..., Made]) -> str:
        self.stages.setdefault(slot, RowStage(needs, [slot], function))
        return slot

    def add_step(self, at: int, one: Transform) -> Step:
        step = Step(one)
        needs = [self.read(name, one.reads) for name in one.columns]
        slots = [f"_logsieve_step_{at}_{place}" for place in range(len(one.outputs))]
        if slots:
            self.stages[slots[0]] = RowStage(needs, slots, step)
        for name, slot in zip(one.outputs, slots, strict=True):
            self.outputs[name] = slot, one.output_type != "text"
        return step


class Step:
    """Makes a step's tables ready when it first runs, which may be on an executor."""

    def __init__(self, transform: Transform) -> None:
        self._transform = transform

    @cached_property
    def function(self) -> Callable[..., Sequence[Made]]:
        one = self._transform
        return (number_step if one.reads == "number" else level_step)(one.op, one.params)

    def __call__(self, *columns: Made) -> Made | list[Made]:
        outputs = self.function(columns)
        return outputs[0] if len(outputs) == 1 else list(outputs)
