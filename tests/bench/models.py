"""Times the evaluation against MLlib's evaluators, and watches the driver under diversity."""

import argparse
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F

import logsieve
from tests.bench import harness, logs


def scores_part(models, rng, rows):
    logit = rng.normal(-2.5, 1.2, rows)
    noisy = (logit + rng.normal(0, 0.3 + index / models, rows) for index in range(models))
    scores = {f"m{index}": 1 / (1 + np.exp(-values)) for index, values in enumerate(noisy)}
    return pa.table({"click": logs.draw_clicks(rng, logit), **scores})


def mllib_evaluators(frame, models):
    """AUC (on MLlib's default 1,000 bins) and log loss."""
    for name in models:
        label, score = F.col("click").cast("double").alias("label"), F.col(name)
        scored = frame.select(
            label, score, (1 - score).alias("rest"), F.round(score).alias("prediction")
        )
        BinaryClassificationEvaluator(rawPredictionCol=name).evaluate(scored)
        vectors = VectorAssembler(inputCols=["rest", name], outputCol="probability").transform(
            scored
        )
        MulticlassClassificationEvaluator(metricName="logLoss").evaluate(vectors)


def evaluation(spark, rows, rounds, mllib_models):
    path, models = (
        logs.cached("scores10", rows, partial(scores_part, 10)),
        [f"m{i}" for i in range(10)],
    )
    with tempfile.TemporaryDirectory() as out:
        run = partial(logsieve.evaluate, path, "click", score=models, out=out, overwrite=True)
        contenders = {f"{name} reader": partial(run, reader=name) for name in ("direct", "general")}
        times = harness.medians(
            contenders | {"direct, with intervals": partial(run, baseline="m0")}, rounds
        )
    mllib_evaluators(spark.read.parquet(path).limit(20_000), models[:1])
    peer = harness.seconds(
        lambda: mllib_evaluators(spark.read.parquet(path), models[:mllib_models])
    )
    print(f"evaluate: {rows:,} rows, 10 models")
    harness.report_times(times | {f"MLlib's evaluators, on {mllib_models} of the models": peer})
    slower = max(times["direct reader"], times["general reader"])
    return harness.report("MLlib / the slower reader", peer / slower, least=5)


def diversity(rows):
    print("diversity: 50 models")
    peaks = []
    for size in (rows // 100, rows // 100, rows // 10):  # The first only warms up.
        path = logs.cached("scores50", size, partial(scores_part, 50))
        tracemalloc.start()
        [run] = (
            logsieve.diversity(path, "click", score="m*", threshold=0.1).tables["runs"].to_pylist()
        )
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
        scan = dict(run["timings"])["scan"]
        print(f"  {size:>9,} rows: {run['scans']} scan, {scan:.1f} s, driver {peaks[-1]:.1f} MB")
    return harness.report("driver peak at ten times the rows, ratio", peaks[2] / peaks[1], most=1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mllib-models", type=int, default=10, help="fewer only favour MLlib")
    given = parser.parse_args()
    spark = harness.start_spark()
    met = [evaluation(spark, given.rows, given.rounds, given.mllib_models), diversity(given.rows)]
    sys.exit(not all(met))
