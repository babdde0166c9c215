"""The scans of a selection: the screen's, with a sample large enough to search on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from logsieve import limits
from logsieve.errors import INPUT_CHANGED, InputError
from logsieve.jobs.run import Run
from logsieve.jobs.screen.measures.interactions import interactions
from logsieve.jobs.screen.measures.pairs import Pairs
from logsieve.jobs.screen.measures.verdict import ids_of_time, shortlist
from logsieve.jobs.screen.options import ScreenSettings
from logsieve.jobs.screen.outcome import LabelFindings
from logsieve.jobs.screen.scans import features_in_use, plan_screen, scan_features, with_sample
from logsieve.jobs.screen.task import ScreenJob
from logsieve.jobs.select.methods.wrappers import refuse_over_budget
from logsieve.jobs.select.options import DEFAULT_TOP, SelectSettings
from logsieve.jobs.select.task import SampleJob
from logsieve.models.sizing import SampleSize
from logsieve.sources.log import Log
from logsieve.sources.roles import expand
from logsieve.state.features import Feature
from logsieve.state.sample import Sample
from logsieve.state.segments import WHOLE

# --search-crosses adds at most this many crosses for each label.
_MOST_CROSSES = 20
_SAMPLE = SampleSize(5_000_000, 10_000, 100_000)


def scan_candidates(run: Run, settings: SelectSettings) -> tuple[list[LabelFindings], list[str]]:
    """Return each label's findings, with a sample of every feature, and the features in use."""
    in_use, patterns = _in_use(run.log, settings)
    columns, screen = expand(run.log, patterns, "--in-use"), settings.for_scan()
    if columns:
        screen = screen.model_copy(update={"features": [*(settings.features or ["*"]), *columns]})
    job = plan_screen(run, screen.model_copy(update={"search_crosses": settings.search_crosses}))
    left_out = set(columns) - set(features_in_use(run, job, patterns))
    in_use = [name for name in in_use if name not in left_out]
    found = _scan(run, job, settings, screen, in_use, "scan")
    if settings.search_crosses and (crosses := _search_crosses(run, found, screen)):
        # A cross is measured on all rows and sampled like any feature, which takes another scan.
        wider = plan_screen(run, screen.model_copy(update={"cross": [*screen.cross, *crosses]}))
        job = replace(found[0].job, features=wider.features)
        found = _scan(run, job, settings, screen, in_use, "crosses")
    return found, in_use


def _scan(
    run: Run,
    job: ScreenJob,
    settings: SelectSettings,
    screen: ScreenSettings,
    in_use: list[str],
    purpose: str,
) -> list[LabelFindings]:
    if any(feature.column.shape != "single" for feature in job.features):
        unsampled = replace(job, sample_rows=0)
        return _sampled_again(run, settings, scan_features(run, unsampled, screen, purpose))
    free = sum(feature.name not in in_use for feature in job.features)
    for method in settings.wrappers:
        refuse_over_budget(method, free, settings.top or DEFAULT_TOP, settings.budget)
    return scan_features(run, _sized(run, job, settings, len(job.features)), screen, purpose)


def _search_crosses(
    run: Run, found: Sequence[LabelFindings], screen: ScreenSettings
) -> list[list[str]]:
    """Return the best pairs of plain columns that --cross has not named, each in column order."""
    features, crosses = found[0].job.features, []
    plain = [f.name for f in features if f.column.shape == "single" and not f.parents]
    named = [{parent.name for parent in feature.parents} for feature in features]
    with run.step("pairs", "Comparing pairs"):
        for label in found:
            assert label.sample
            scale = label.scales[WHOLE]
            own = [f for f in label.findings[WHOLE] if f.name in plain]
            alone = shortlist(own, None, screen)
            usable = [f for f, verdict in alone if verdict.word not in ("suspect", "constant")]
            pairs = Pairs(label.sample, usable, scale.target, screen.buckets)
            searched = interactions(pairs, scale, screen.noise_nats, ids_of_time(usable, pairs))
            crosses += [pair for pair in searched if set(pair) not in named][:_MOST_CROSSES]
    return [sorted(pair, key=plain.index) for pair in crosses]


def _in_use(log: Log, settings: SelectSettings) -> tuple[list[str], list[str]]:
    """Return the names of the features in use, and patterns for the columns that they need."""
    nested = [column.name for column in log.columns if column.shape not in ("single", "list")]
    crosses = ["*".join(expand(log, parents, "--cross")) for parents in settings.cross]
    names, columns = list[str](), list[str]()
    for given in settings.in_use:
        for name in [given] if log.matching(given) else given.split(","):
            holders = [column for column in nested if name.strip().startswith(f"{column}[")]
            if holders or name.strip() in crosses:
                names, columns = [*names, name.strip()], columns + holders
            else:
                names, columns = names + expand(log, [name], "--in-use"), [*columns, name]
    return names, columns


def _sized(run: Run, job: ScreenJob, settings: SelectSettings, features: int) -> ScreenJob:
    return with_sample(run, job, _SAMPLE, settings.sample_rows, features * len(job.labels))


def _sampled_again(
    run: Run, settings: SelectSettings, found: list[LabelFindings]
) -> list[LabelFindings]:
    """Draw the sample in a second scan, now that the first has chosen the dimensions."""
    names = list(dict.fromkeys(one.name for label in found for one in label.findings[WHOLE]))
    if len(names) > limits.FEATURES:
        raise InputError(
            f"There are {len(names):,} features and dimensions; the limit is {limits.FEATURES:,}. "
            "Lower --top-dimensions."
        )
    job = _sized(run, found[0].job, settings, max(len(names), 1))
    keys = {feature.name: _keys(feature, found, names) for feature in job.features}
    [state] = run.scan(SampleJob(job, keys), "sample", shards=1).results
    for label, again in zip(found, state.by_label, strict=True):
        if again.tally.rows_used != label.tally.rows_used:
            raise InputError(INPUT_CHANGED)
    return [
        replace(label, sample=again.segments("sample", Sample)[WHOLE])
        for label, again in zip(found, state.by_label, strict=True)
    ]


def _keys(feature: Feature, found: Sequence[LabelFindings], names: Sequence[str]) -> list[str]:
    """Return the keys of a vector's or map's measured dimensions."""
    own = {name for label in found for name in label.summaries[WHOLE].promise.get(feature.name, ())}
    return [name[len(feature.name) + 1 : -1] for name in names if name in own] if own else []
