"""Spark's settings for handing rows to Python, on a copy of the session.

The caller's session stays as it is. Spark Connect has no such copy, and keeps its own settings.
"""

from typing import Any

from pyspark.sql import DataFrame

from logsieve import session

_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
# Spark fills a batch row by row, which is slow once it outgrows the processor's cache.
_BATCH_VALUES = 400_000
_LEAST_BATCH_ROWS = 1_000
# The JVM only interprets a longer method, and Spark's code for some dozens of columns is longer.
_COMPILED_BYTES = 8_000


def tuned(frame: DataFrame, columns: int) -> DataFrame:
    """The same rows, in a session that hands that many columns over faster."""
    spark: Any = frame.sparkSession
    if session.is_connect(spark):
        return frame
    copy = spark._jsparkSession.cloneSession()
    settings, rows = copy.conf(), max(_BATCH_VALUES // columns, _LEAST_BATCH_ROWS)
    if not 0 < int(settings.get(_BATCH_ROWS)) < rows:
        settings.set(_BATCH_ROWS, str(rows))
    settings.set("spark.sql.codegen.hugeMethodLimit", str(_COMPILED_BYTES))
    dataset = getattr(spark._jvm, frame._jdf.getClass().getName())
    return DataFrame(dataset.ofRows(copy, frame._jdf.logicalPlan()), spark)
