"""Puts the times of several columns on one scale, as whole ticks, so that they can be compared.

Where a time can be read in two ways, a row takes the earlier reading, and a fact that it looks up
the later one. Neither reading then lets a row see the future.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logsieve.columns.reading import Reading, is_text
from logsieve.columns.zones import SECOND, to_instants
from logsieve.features.stages import Made, as_arrow
from logsieve.kernels.arrays import Floats, Ints, Mask
from logsieve.state.periods import TICKS_PER_SECOND, as_seconds

# Stands for a missing time.
NO_TIME = np.iinfo(np.int64).min
_YEAR_10000 = 253_402_300_800
_ENDS_IN_ZONE = r"(?i)\d:\d\d.*(z|utc|gmt|[+-]\d\d:?(\d\d)?)\s*$"


@dataclass(frozen=True)
class Clock:
    reading: Reading
    # How numbers spell times: see `time_form`. Without a form they are seconds.
    form: str | None = None
    # The ticks: microseconds or nanoseconds since 1970, or for numbers that spell no times and are
    # only compared, the integers themselves or the order of the doubles.
    scale: Literal["us", "ns", "integers", "doubles"] = "us"
    # The zone of times that name none, if they are compared with instants.
    zone: str | None = None
    takes_later: bool = False

    def ticks(self, made: Made) -> Ints:
        array = as_arrow(made)
        if self.scale == "doubles":
            values = self.reading.numbers(array) + 0.0
            bits = values.view(np.int64)
            return np.where(np.isnan(values), NO_TIME, bits ^ (bits >> 63 & ~NO_TIME))
        if self.scale == "integers":
            wholes, is_whole = self.reading.wholes(array)
            return np.where(is_whole, wholes, NO_TIME)
        micros, is_known = self._micros(array)
        if self.scale == "ns":
            micros = np.clip(micros, NO_TIME // 1_000 + 1, ~NO_TIME // 1_000) * 1_000
        if self.scale == "ns" == self.form and not pa.types.is_temporal(array.type):
            wholes, is_whole = self.reading.wholes(array)
            micros = np.where(is_whole, wholes, micros)
        return np.where(is_known, micros, NO_TIME)

    def micros(self, made: Made) -> Floats:
        """Return microseconds as doubles, which also hold a counter of any size."""
        ticks = self.ticks(made)
        return np.where(ticks == NO_TIME, self.seconds(made) * SECOND, ticks)

    def _micros(self, array: pa.Array) -> tuple[Ints, Mask]:
        own = array.type
        if pa.types.is_timestamp(own) and own.unit == "us" and not self.reading.missing:
            micros = array.view(pa.int64())
            micros = (micros.fill_null(NO_TIME) if array.null_count else micros).to_numpy()
            is_known = micros != NO_TIME
        else:
            seconds = self.seconds(array)
            # Past its first rows a log may turn to a finer unit. Such rows would see the future.
            is_known = np.abs(seconds) < _YEAR_10000
            micros = np.rint(np.where(is_known, seconds, 0) * SECOND).astype(np.int64)
        if not self.zone or getattr(own, "tz", None) or self.form in TICKS_PER_SECOND:
            return micros, is_known
        local = to_instants(np.where(is_known, micros, 0), self.zone)
        if pa.types.is_temporal(own):
            return local, is_known
        # Spark would read such text in the session's zone, and the scan reads it in UTC.
        cautious = (np.maximum if self.takes_later else np.minimum)(micros, local)
        return np.where(names_a_zone(array), micros, cautious), is_known

    def seconds(self, made: Made) -> Floats:
        """Return seconds since 1970, taking a time without a zone for UTC."""
        array = as_arrow(made)
        if pa.types.is_temporal(array.type):
            return self.reading.numbers(array)
        if not is_text(array.type):
            numbers = self.reading.numbers(array)
            return as_seconds(numbers, self.form) if self.form else numbers
        seconds = self.reading.numbers(array)
        if self.reading.kind == "time":
            return seconds
        dated = replace(self.reading, kind="time", suggested=None)
        is_number = ~np.isnan(seconds)
        seconds = as_seconds(seconds, self.form)
        return seconds if is_number.all() else np.where(is_number, seconds, dated.numbers(array))


def names_a_zone(array: pa.Array) -> Mask:
    if not is_text(array.type):
        return np.zeros(len(array), bool)
    levels = Reading("", "text").levels(array)
    has_zone = pc.match_substring_regex(levels.texts, _ENDS_IN_ZONE).fill_null(False)
    return has_zone.to_numpy(zero_copy_only=False).take(levels.codes)
