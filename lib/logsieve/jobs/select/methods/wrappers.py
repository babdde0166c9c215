"""Wrapper searches: each subset is scored by training a model on it, as Spark tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyspark.sql import SparkSession

from logsieve.engine.remote_calls import shared, spread
from logsieve.errors import InputError, counted
from logsieve.jobs.select.candidates import Candidates, Choice, Path, trials_of
from logsieve.jobs.select.methods.searches import Cost, Costs, Subset, needed, search
from logsieve.jobs.select.options import MOST_SUBSETS, SelectSettings
from logsieve.kernels.arrays import Floats
from logsieve.models.estimators import checked_model
from logsieve.models.trials import HIGHER_IS_BETTER, Trials

_DEFAULT_ROWS = 20_000
# The rows travel in the query's plan, which Spark Connect limits to 128 MB.
_MOST_VALUES = 10_000_000


def refuse_over_budget(method: str, features: int, top: int, budget: int) -> None:
    """Refuse a search that cannot fit the budget. All but `exhaustive` may narrow their pool."""
    top = min(top, features)
    least = needed(method, features if method == "exhaustive" else top, top)
    if least <= budget:
        return
    ways = [f"raise --budget to {least:,}"] if least <= MOST_SUBSETS else []
    ways.append("lower --top")
    cause = f"--method {method} needs to train {least:,} subsets to choose {top:,} features"
    if method == "exhaustive" and top < features:
        count = math.comb(features, top)
        written = f"{count:,}" if count < 10**18 else f"about 1e{math.log10(count):.0f}"
        cause = f"An exhaustive search for {top:,} of {features:,} features has {written} subsets"
        ways += ["name fewer --features", "use --method bidirectional"]
    advice = f"{', '.join(ways[:-1])} or {ways[-1]}" if len(ways) > 1 else ways[0]
    raise InputError(f"{cause}, and --budget is {budget:,}. You can {advice}.")


def by_wrapper(
    method: str,
    candidates: Candidates,
    top: int,
    settings: SelectSettings,
    spark: SparkSession,
    tell: Callable[[str], None],
) -> Choice:
    pool = [index for features in candidates.by_promise for index in features]
    top, budget, warnings = min(top, len(pool)), settings.budget, []
    refuse_over_budget(method, len(pool), top, budget)
    if needed(method, len(pool), top) > budget:
        whole, features = needed(method, len(pool), top), len(pool)
        while needed(method, len(pool), top) > budget:
            pool.pop()
        warnings.append(
            f"{method} searched the {len(pool):,} of {features:,} features that gain most alone. "
            f"All of them need a --budget of {whole:,}."
        )
    rows = len(candidates.examples) if settings.sample_rows else _DEFAULT_ROWS
    examples = candidates.examples.thinned(
        min(rows, _MOST_VALUES // (len(pool) + len(candidates.in_use) + 3))
    )
    model, metric = checked_model(settings, examples, candidates.layout, settings.seed)
    trials = trials_of(candidates, examples, pool, model, metric)
    # The empty subset is trained on the driver, which saves a round of tasks.
    results = {frozenset[int](): trials.scored([])}

    def evaluate(subsets: list[Subset]) -> list[Cost]:
        tell(f"training {counted(len(subsets), 'subset')} after {len(results) - 1:,}")
        results.update(zip(subsets, on_executors(spark, trials, subsets), strict=True))
        sign = -1 if trials.metric in HIGHER_IS_BETTER else 1
        # Accuracy often ties, and then the loss decides.
        return [(sign * results[subset][0], results[subset][1:].sum()) for subset in subsets]

    costs = Costs(evaluate, budget)
    chosen = search(method, costs, pool, top, candidates.seed)
    steps = [results[frozenset(chosen[:step])] for step in range(top + 1)]
    path = Path(trials.model.name, [step[1:] for step in steps])
    scores = [float(step[0]) for step in steps[1:]]
    return Choice(chosen, scores, trials.metric, path, len(examples), len(costs.known), warnings)


def on_executors(spark: SparkSession, trials: Trials, subsets: Sequence[Subset]) -> list[Floats]:
    """Return what `Trials.scored` does for each subset."""
    with shared(spark, trials.only(frozenset[int]().union(*subsets)).scored) as scored:
        return spread(spark, scored, subsets)
