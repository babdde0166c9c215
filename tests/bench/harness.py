"""Timing, memory and targets for the benchmarks."""

import os
import statistics
import time
from pathlib import Path

from pyspark.sql import SparkSession

from logsieve import session


def start_spark():
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "8g")  # MLlib's chain needs it.
    spark: SparkSession = session.active_or_new(os.environ.get("MASTER", "local[*]"))
    print(f"Spark {spark.version}, {session.cores(spark)} cores\n", flush=True)
    return spark


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(contenders, rounds, warm_up=True):
    """Warm each up once, then time them in turns, so that drift hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + warm_up):
        for name, work in contenders.items():
            times[name].append(seconds(work))
    return {name: statistics.median(taken[warm_up:]) for name, taken in times.items()}


def peak_megabytes(status):
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def worker_peak_megabytes():
    """The highest peak of resident memory among Spark's live Python workers (Linux only)."""
    peaks = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if b"pyspark.daemon" in (process / "cmdline").read_bytes():
                peaks.append(peak_megabytes((process / "status").read_text()))
        except (OSError, IndexError):
            continue
    return max(peaks)


def report(name, value, most=None, least=None):
    """Print a figure beside its target, and return whether it meets it."""
    if most is None and least is None:
        print(f"  {name:<42}{value:>9.2f}", flush=True)
        return True
    met = value <= most if least is None else value >= least
    target = f"<= {most}" if least is None else f">= {least}"
    print(f"  {name:<42}{value:>9.2f}   {target:<9}{'met' if met else 'MISSED'}", flush=True)
    return met


def report_times(times):
    for name, taken in times.items():
        print(f"  {name:<42}{taken:>9.2f} s", flush=True)
