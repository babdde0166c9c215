"""Times the whole screen, tables written, against Spark's own floors and an MLlib chain."""

import argparse
import sys
import tempfile

from pyspark.ml.feature import QuantileDiscretizer, StringIndexer, VectorAssembler
from pyspark.ml.feature import UnivariateFeatureSelector as Selector
from pyspark.ml.stat import ChiSquareTest, Correlation
from pyspark.sql import functions as F

import logsieve
from tests.bench import harness, logs

LOGS = {"clicks": (4_000_000, logs.clicks_part, 5), "wide": (1_000_000, logs.wide_part, 15)}
MLLIB_LEVELS = 9_999


def mllib_chain(frame):
    """Pearson, ANOVA F and χ², as a user would get them. It gives no MI, IV, AUC or gain."""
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


def consume(batches):
    for _ in batches:
        pass
    yield from ()


def run(spark, name, scale, rounds, with_mllib):
    rows, make_part, speedup = LOGS[name]
    path = logs.cached(name, int(rows * scale), make_part)
    with tempfile.TemporaryDirectory() as out:

        def screen(reader):
            options = {"reader": reader, "out": out, "overwrite": True}
            return lambda: logsieve.screen(path, "click", **options)

        times = harness.medians(
            {
                "bare scan": lambda: spark.read.parquet(path).write.save(None, "noop", "append"),
                "empty mapInArrow": lambda: (
                    spark.read.parquet(path).mapInArrow(consume, "n int").collect()
                ),
                "direct reader": screen("direct"),
                "general reader": screen("general"),
            },
            rounds,
        )
    print(f"{name}: {int(rows * scale):,} rows")
    harness.report_times(times)
    direct, general = times["direct reader"], times["general reader"]
    met = [
        harness.report("direct / bare scan", direct / times["bare scan"], most=2),
        harness.report("general / empty mapInArrow", general / times["empty mapInArrow"], most=1.5),
        harness.report("largest Python worker, MB", harness.worker_peak_megabytes(), most=1_500),
    ]
    if with_mllib:
        mllib_chain(spark.read.parquet(path).limit(20_000))
        chain = harness.seconds(lambda: mllib_chain(spark.read.parquet(path)))
        harness.report_times({"MLlib chain": chain})
        met.append(harness.report("MLlib chain / direct", chain / direct, least=speedup))
        print(f"  {'MLlib chain / general':<42}{chain / general:>9.2f}")
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", choices=LOGS, action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the usual rows")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-mllib", action="store_true")
    given = parser.parse_args()
    spark = harness.start_spark()
    results = [
        run(spark, name, given.scale, given.rounds, not given.no_mllib)
        for name in given.log or LOGS
    ]
    sys.exit(not all(results))
