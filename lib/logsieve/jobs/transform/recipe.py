"""Gives a later log the columns that the fit's --derive, --join and --history gave."""

from dataclasses import replace
from typing import Any

from logsieve.errors import InputError, listing
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.pipeline import Pipeline
from logsieve.options.enriching import A_DATAFRAME, Enriching
from logsieve.options.log import RecipeSettings, Rows
from logsieve.redaction import HIDDEN
from logsieve.sources.enriching import enriched
from logsieve.sources.history.columns import history_names
from logsieve.sources.log import Log
from logsieve.sources.sql.derive import name_and_sql

_OF_READING = {"encoding", "decimal", "date_order", "missing", "not_missing"}


def recorded_options(log: Log, settings: FitSettings) -> dict[str, Any]:
    """Return `Pipeline.enriching`."""
    if not (settings.join or settings.history):
        return {}
    names = {
        *Enriching.model_fields,
        *_OF_READING,
        *(["categorical"] if settings.join else ()),
        *(Rows.model_fields if settings.history else ()),
    }
    given = settings.model_dump(include=names - {"join", "time"}, exclude_defaults=True)
    time = {"time": log.time_names[0]} if settings.needs_time else {}
    return given | time | log.history_label


def with_recipe(log: Log, pipeline: Pipeline) -> Log:
    """Add those of the fit's derived, joined and history columns that the log lacks."""
    options = {"missing": pipeline.missing, **pipeline.enriching, "join": list(pipeline.joined)}
    settings = RecipeSettings.model_validate(options)

    def lacks(key: list[str]) -> bool:
        names = [name.strip() for given in key for name in given.split(",")]
        return not all(map(log.matching, history_names(names, settings.windows)))

    by_join = zip(settings.join, pipeline.joined.values(), strict=True)
    joins = {
        str(join): (join, names) for join, names in by_join if not any(map(log.matching, names))
    }
    for join, names in joins.values():
        if join.source == A_DATAFRAME:
            raise InputError(
                f"The fit joined {listing(names)} from a DataFrame. Pass it as `join`."
            )
        if HIDDEN in join.source:
            raise InputError(
                f"The fit joined {listing(names)} from {join.source}, and did not store the secret "
                "in that address. Give it again with --join."
            )
    missing = {
        "derive": [one for one in pipeline.derive if not log.matching(name_and_sql(one)[0])],
        "join": [join for join, _ in joins.values()],
        "history": list(filter(lacks, settings.history)),
    }
    widened = [replace(column, is_float32=False) for column in log.columns]
    seen = replace(log, columns=widened) if pipeline.float32 == "widened" else log
    seen = replace(seen, reads_as_stored=pipeline.reading == 1)
    try:
        made = enriched(seen, settings.model_copy(update=missing))
    except InputError as mistake:
        raise InputError(f"The fit's columns cannot be made again. {mistake}") from None
    columns = [*log.columns, *made.columns[len(log.columns) :]]
    return replace(made, columns=columns, markers=log.markers, reads_as_stored=False)
