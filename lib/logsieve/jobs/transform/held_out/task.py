"""What executors run to deal a fit's rows to their periods."""

import pyarrow as pa

from logsieve.state.periods import Periods, as_seconds, read_times
from logsieve.state.sieve import Sieve


def read_periods(periods: Periods, times: pa.Array) -> dict[str, pa.Array]:
    """Return each row's period, and its time in seconds, for a query to use."""
    sieve = Sieve(pa.table({periods.column.slot: times}))
    seconds = as_seconds(read_times(sieve, periods.column, is_named=False), periods.form)
    return {"period": pa.array(periods.read(sieve).astype(float)), "seconds": pa.array(seconds)}
