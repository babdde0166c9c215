"""Gives a later log the columns that the fit's --derive, --join and --history gave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from logsieve.computed.enriching import enriched
from logsieve.errors import InputError, listing
from logsieve.features.history.definition import columns_of
from logsieve.features.steps.pipeline import Pipeline
from logsieve.jobs.transform.options import FitSettings
from logsieve.options.enriching import A_DATAFRAME, Enriching, History
from logsieve.options.log import RecipeSettings, Rows
from logsieve.redaction import HIDDEN
from logsieve.sources.header import Header
from logsieve.sources.lineage import made_from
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
        "categorical",
        *(Rows.model_fields if settings.history else ()),
    }
    given = settings.model_dump(include=names - {"join", "time"}, exclude_defaults=True)
    time = {"time": log.time_names[0]} if settings.needs_time else {}
    return given | time | log.history_label


def late_columns(log: Header, roles: Sequence[str]) -> list[str]:
    """Name the columns that are not known when a row is scored, and those derived from them."""
    late = {*roles, *log.late}
    return sorted(late.union(*(made_from(name, log.derived) for name in late)))


def with_recipe(log: Log, pipeline: Pipeline) -> Log:
    """Add those of the fit's derived, joined and history columns that the log lacks."""
    options = {"missing": pipeline.missing, **pipeline.enriching, "join": list(pipeline.joined)}
    settings = RecipeSettings.model_validate(options)

    def lacks(history: History) -> bool:
        kinds = (
            columns_of(history.key_names, history.of, kind, settings.windows)
            for kind in (False, True)
        )
        needed = ([n for n in names if n in (pipeline.only or names)] or names for names in kinds)
        return not any(names and all(map(log.matching, names)) for names in needed)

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
