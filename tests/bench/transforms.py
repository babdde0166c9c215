"""Times fitting 30 steps on the clicks log against the matching MLlib Pipeline."""

import argparse
import sys
import tempfile

from pyspark.ml import Pipeline
from pyspark.ml import feature as ml

import logsieve
from tests.bench import harness, logs

# The options of each op, and its columns: a step for each. c0 has 3 levels, and c25 up to 1M.
STEPS = {
    "mean": ({"op": "impute"}, ["i0", "i1", "i2"]),
    "median": ({"op": "impute", "method": "median"}, ["i3", "i4"]),
    "bin": ({"op": "bin", "bins": 16}, ["i5", "i6", "i7"]),
    "standard": ({"op": "scale"}, ["i8", "i9"]),
    "min_max": ({"op": "scale", "method": "min_max"}, ["i10"]),
    "robust": ({"op": "scale", "method": "robust"}, ["i11", "i12"]),
    "one_hot": ({"op": "one_hot"}, ["c0", "c2", "c4", "c6"]),
    "ordinal": ({"op": "ordinal"}, ["c8", "c12", "c16", "c20"]),
    "count_rank": ({"op": "count_rank"}, ["c9", "c13", "c17", "c21"]),
    "target": ({"op": "target"}, ["c5", "c10", "c14", "c18", "c22"]),
}
CONFIGURATION = [step | {"columns": [name]} for step, names in STEPS.values() for name in names]


def mllib_pipeline():
    """At its best: a stage takes all the columns of its op, not one."""

    def of(kind, given="", made="_made"):
        names = STEPS[kind][1]
        return {"inputCols": [n + given for n in names], "outputCols": [n + made for n in names]}

    def scaled(kind, scaler, **options):
        vector = ml.VectorAssembler(inputCols=STEPS[kind][1], outputCol=kind, handleInvalid="keep")
        return [vector, scaler(inputCol=kind, outputCol=f"{kind}_made", **options)]

    def indexed(kind, order, made="_made"):
        return ml.StringIndexer(**of(kind, made=made), stringOrderType=order, handleInvalid="keep")

    target = ml.TargetEncoder(**of("target", "_index"), labelCol="click", smoothing=20)
    stages = [
        ml.Imputer(**of("mean")),
        ml.Imputer(**of("median"), strategy="median"),
        ml.QuantileDiscretizer(**of("bin"), numBuckets=16, handleInvalid="keep"),
        *scaled("standard", ml.StandardScaler, withMean=True),
        *scaled("min_max", ml.MinMaxScaler),
        *scaled("robust", ml.RobustScaler, withCentering=True),
        indexed("one_hot", "alphabetAsc", "_index"),
        ml.OneHotEncoder(**of("one_hot", "_index"), dropLast=False),
        indexed("ordinal", "alphabetAsc"),
        indexed("count_rank", "frequencyDesc"),
        indexed("target", "frequencyDesc", "_index"),
        target.setHandleInvalid("keep"),
    ]
    return Pipeline(stages=stages)


def run(spark, rows, rounds, fit_only):
    path, small = (logs.cached("clicks", size, logs.clicks_part) for size in (rows, 20_000))
    print(f"clicks: {rows:,} rows, {len(CONFIGURATION)} steps")
    with tempfile.TemporaryDirectory() as folder:

        def fit():
            options = {"out": f"{folder}/fitted", "overwrite": True}
            return logsieve.transform.fit(path, CONFIGURATION, label="click", **options)

        def save(frame):
            frame.write.parquet(f"{folder}/rows", mode="overwrite")

        def mllib(source):
            models = []
            fitting = harness.seconds(
                lambda: models.append(mllib_pipeline().fit(spark.read.parquet(source)))
            )
            return fitting, models[0]

        mllib(small)
        [ours] = harness.medians({"fit": fit}, rounds).values()
        fitting, model = mllib(path)
        saving = harness.seconds(lambda: model.write().save(f"{folder}/mllib"))
        harness.report_times(
            {"fit and save": ours, "MLlib Pipeline.fit": fitting, "MLlib's save": saving}
        )
        # Ours is timed with its saving, since only that finishes its large vocabularies.
        met = harness.report("MLlib fit / our fit and save", fitting / ours, least=5)
        print(f"  {'both with saving':<42}{(fitting + saving) / ours:>9.2f}")

        def apply(**options):
            return logsieve.transform.apply(path, f"{folder}/fitted", **options)

        others = {
            "copy": lambda: save(spark.read.parquet(path)),
            "copy of apply's output": lambda: save(spark.read.parquet(f"{folder}/applied")),
            "apply": lambda: save(apply(out_of_fold=False)),
            "apply to the rows of the fit": lambda: save(apply()),
        }
        if not fit_only:
            apply().write.parquet(f"{folder}/applied")
            harness.report_times(times := harness.medians(others, rounds))
            met &= harness.report("apply / copy", times["apply"] / times["copy"], most=2)
            writing = times["apply"] / times["copy of apply's output"]
            print(f"  {'apply / copy of its output':<42}{writing:>9.2f}")
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fit-only", action="store_true", help="do not time apply")
    given = parser.parse_args()
    sys.exit(not run(harness.start_spark(), given.rows, given.rounds, given.fit_only))
