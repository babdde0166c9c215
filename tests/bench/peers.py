"""What an engineer would write without logsieve. Each takes a log with the label `click`.

The two in SQL find each number's moments by class, and each column's count table: by value, or
for a double in equal bins. They reduce a table to its MI inside the engine, and return it by name.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.feature import QuantileDiscretizer, StringIndexer, VectorAssembler
from pyspark.ml.feature import UnivariateFeatureSelector as Selector
from pyspark.ml.stat import ChiSquareTest, Correlation
from pyspark.sql import functions as F

MLLIB_LEVELS = 9_999
BINS = 256
MOMENTS = ("count", "avg", "var_pop", "min", "max")
# From the table `levels` of feature, n and clicks.
INFORMATION = """
    SELECT feature, (within - sum_log(clicks) - sum_log(n - clicks) + sum_log(n)) / n
    FROM (
        SELECT feature, sum(n) AS n, sum(clicks) AS clicks,
               sum(sum_log(clicks) + sum_log(n - clicks) - sum_log(n)) AS within
        FROM levels GROUP BY feature
    )
"""
for term in ("clicks", "n - clicks", "n"):
    INFORMATION = INFORMATION.replace(f"sum_log({term})", f"({term}) * ln(greatest({term}, 1))")


def keys_of(types, fetch):
    """Take the moments, and give the expression that each column is counted by."""
    numbers = [name for name, kind in types.items() if kind != "text"]
    listed = ", ".join(f"{moment}({name})" for name in numbers for moment in MOMENTS)
    by_class = fetch(f"SELECT {listed} FROM log GROUP BY click")
    keys = {name: name for name in types}
    for place, name in enumerate(numbers):
        if types[name] == "double":
            low = min(row[len(MOMENTS) * place + 3] for row in by_class)
            high = max(row[len(MOMENTS) * place + 4] for row in by_class)
            keys[name] = f"cast(({name} - {low:e}) * {BINS / (high - low):e} AS int)"
    return keys


def duckdb_queries(path, types):
    """A query for each column, which is faster there than one over them all."""
    with duckdb.connect() as database:
        database.execute("SET parquet_metadata_cache = true")
        database.read_parquet(f"{path}/*.parquet").create_view("log")

        def fetch(query):
            return database.execute(query).fetchall()

        found = {}
        for name, key in keys_of(types, fetch).items():
            counts = f"count(*) AS n, sum(click)::bigint AS clicks FROM log GROUP BY {key}"
            found |= fetch(f"WITH levels AS (SELECT '{name}' AS feature, {counts}) {INFORMATION}")
        return found


def spark_queries(frame, types):
    """Two scans: one for the moments, and one that stacks the columns and counts them together."""

    def fetch(query):
        return frame.sparkSession.sql(query).collect()

    frame.createOrReplaceTempView("log")
    keys, as_text = keys_of(types, fetch), "text" in types.values()
    values = ", ".join(f"string({key})" if as_text else key for key in keys.values())
    levels = f"""
        SELECT feature, count(*) AS n, sum(click) AS clicks
        FROM (SELECT click, posexplode(array({values})) AS (feature, level) FROM log)
        GROUP BY feature, level
    """
    names = list(keys)
    return {names[place]: mi for place, mi in fetch(f"WITH levels AS ({levels}) {INFORMATION}")}


def mllib_chain(frame):
    """Pearson, ANOVA F and χ², as a user would get them. It gives no MI, IV, AUC or gain.

    The log is cached, since each step reads it again.
    """
    frame.cache()
    numbers = [name for name, kind in frame.dtypes if kind != "string" and name != "click"]
    texts = [name for name, kind in frame.dtypes if kind == "string"]
    filled = frame.fillna(0, numbers)
    with_label = VectorAssembler(inputCols=[*numbers, "click"], outputCol="v").transform(filled)
    Correlation.corr(with_label, "v").collect()
    anova = Selector(featuresCol="v", labelCol="click", outputCol="chosen")
    anova.setFeatureType("continuous").setLabelType("categorical")
    anova.fit(VectorAssembler(inputCols=numbers, outputCol="v").transform(filled))

    coded = [f"{name}_coded" for name in numbers + texts]
    buckets = QuantileDiscretizer(
        numBuckets=16, inputCols=numbers, outputCols=coded[: len(numbers)]
    )
    binned = buckets.fit(filled).transform(filled)
    if texts:
        indexer = StringIndexer(inputCols=texts, outputCols=coded[len(numbers) :])
        binned = indexer.setHandleInvalid("keep").fit(frame).transform(binned)
    # ChiSquareTest refuses more than 10,000 levels, so the rarer ones are pooled.
    capped = binned.select("click", *(F.least(c, F.lit(MLLIB_LEVELS)).alias(c) for c in coded))
    vectors = VectorAssembler(inputCols=coded, outputCol="v").transform(capped)
    ChiSquareTest.test(vectors, "v", "click").collect()
    frame.unpersist()


def decode_only(path, threads):
    """Decode every file with pyarrow, and keep nothing. Text stays a dictionary."""

    def decode(file):
        with pq.ParquetFile(file, read_dictionary=texts, pre_buffer=False) as source:
            source.read(use_threads=False)

    files = sorted(Path(path).glob("*.parquet"))
    texts = [field.name for field in pq.read_schema(files[0]) if field.type == pa.string()]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(decode, files))
