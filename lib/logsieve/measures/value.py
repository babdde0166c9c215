"""A measure is a number, or the reason why there is none."""

import math
from dataclasses import dataclass

from logsieve.state.codec import Storable

IN_THE_MODEL = "already in the model"
VERDICTS = (
    "keep",
    "needed",
    "weak",
    "redundant",
    "unstable",
    "suspect",
    "sparse",
    "noise",
    "constant",
    IN_THE_MODEL,
)


@dataclass(frozen=True)
class Undefined(Storable, tag="Undefined"):
    reason: str


Measure = float | Undefined

NO_ROWS = Undefined("no_rows")
CONSTANT = Undefined("constant")
ONE_CLASS = Undefined("one_class")
CATEGORICAL = Undefined("categorical")
OVERFLOW = Undefined("overflow")


def finite(value: float) -> Measure:
    return float(value) if math.isfinite(value) else OVERFLOW
