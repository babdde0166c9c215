"""Spreads calls that need no log, such as training a model, over the executors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from pyspark.sql import SparkSession

from logsieve import session
from logsieve.engine.scan import known_causes
from logsieve.engine.tasks import calling_task
from logsieve.kernels.arrays import Floats

Argument = TypeVar("Argument")


@contextmanager
def shared(spark: SparkSession, function: Callable[[Any], Any]) -> Iterator[Any]:
    """Send a function that holds much data to each executor once, for several rounds of `spread`.

    Spark Connect has no broadcasts, so there it travels with each round.
    """
    if session.is_connect(spark):
        yield SimpleNamespace(value=function)
        return
    sent = spark.sparkContext.broadcast(function)
    try:
        yield sent
    finally:
        sent.destroy()


def spread(spark: SparkSession, function: Any, arguments: Sequence[Argument]) -> list[Floats]:
    """Call a `shared` function, which returns numbers, on each argument. Each core gets a hand."""
    hands = min(len(arguments), session.cores(spark))
    task = partial(calling_task, function, arguments, hands)
    frame = spark.range(hands, numPartitions=hands)
    with known_causes("the sample"):
        rows = frame.mapInArrow(task, "place long, numbers array<double>").collect()
    return [np.array(row.numbers) for row in sorted(rows)]
