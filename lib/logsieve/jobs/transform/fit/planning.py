"""Binds a configuration's steps to a log's columns, and finds all its mistakes before any scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from logsieve import limits
from logsieve.columns.spec import Column
from logsieve.errors import InputError
from logsieve.jobs.transform import naming
from logsieve.jobs.transform import steps as steps
from logsieve.jobs.transform.fit.column_kinds import Kinds, noting
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.recipe import EMBEDDINGS, SUPERVISED, Folds, Input, Recipe, Transform
from logsieve.jobs.transform.sql.sheet import output_type
from logsieve.jobs.transform.vocabularies import ENCODED
from logsieve.measures.target import LabelRules
from logsieve.sources.log import Log
from logsieve.sources.roles import choose_roles, expand
from logsieve.state.entries import Roles

MOST_LOOKUPS = 500

_COMBINING = ("cross", "row_stats", *EMBEDDINGS)
_ALWAYS_FITTED = ("rank", "scale", "one_hot", *ENCODED, *EMBEDDINGS)
_SCREEN_BUCKETS = 16


@dataclass(frozen=True)
class Plan:
    # Its transforms hold only their options yet.
    recipe: Recipe
    label: tuple[Roles, LabelRules] | None


def plan(log: Log, settings: FitSettings) -> Plan:
    return _Planner(log, settings).plan()


class _Planner:
    def __init__(self, log: Log, settings: FitSettings) -> None:
        self._log, self._settings = log, settings
        self._mistakes: list[str] = []
        self._inputs: dict[str, Input] = {}
        self._transforms: list[Transform] = []
        # The new columns, and after how many scans each can be computed.
        self._made: list[Column] = []
        self._ready: dict[str, int] = {}
        self._taken = {name.casefold() for name in log.names}
        # What the columns of steps with mistakes start with, and those that only a scan can name.
        self._broken: list[str] = []
        self._late: list[str] = []
        categorical: list[str] = []
        with noting(self._mistakes):
            categorical = expand(log, settings.categorical, "--categorical")
        self._kinds = Kinds(log, categorical)
        self._label: tuple[Roles, LabelRules] | None = None
        self._has_label = bool(settings.label or settings.clicks or log.label)

    def plan(self) -> Plan:
        settings, folds = self._settings, None
        with noting(self._mistakes):
            self._label = choose_roles(self._log, settings) if self._has_label else None
        for number, given in enumerate(settings.transforms, 1):
            step, mistakes = steps.read_step(given)
            self._add_step(step, mistakes)
            self._mistakes += steps.in_step(number, step, mistakes)
        with noting(self._mistakes):
            if settings.fold_count and any(one.op in SUPERVISED for one in self._transforms):
                folds = Folds(settings.fold_count, self._fold_columns(), settings.seed)
        lookups = sum(one.op in ENCODED for one in self._transforms)
        for count, most, what in (
            (len(self._made), limits.FEATURES, "new columns"),
            (lookups, MOST_LOOKUPS, "vocabularies"),
        ):
            if count > most:
                self._mistakes.append(
                    f"The steps make {count:,} {what}; the limit is {most:,}. Split them over fits."
                )
        if self._mistakes:
            raise InputError("\n".join(dict.fromkeys(self._mistakes)))
        recipe = Recipe(
            self._inputs, self._transforms, folds, settings.derive, settings.not_missing
        )
        return Plan(recipe, self._label)

    def _add_step(self, step: steps.Step, mistakes: list[str]) -> None:
        columns: dict[str, Column] = {}
        is_whole = not mistakes
        for pattern in self._patterns(step.columns):
            found: list[Column] = []
            with noting(mistakes):
                found = self._find(pattern)
            columns |= {column.name: column for column in found}
            is_whole &= bool(found)
        chosen = list(columns.values())
        groups = [chosen] if step.op in _COMBINING else [[column] for column in chosen]
        if step.op in SUPERVISED and not self._has_label:
            mistakes.append("It needs --label, or --impressions and --clicks.")
        if is_whole and step.op in _COMBINING and len(chosen) < 2:
            mistakes.append("It needs two or more different columns.")
        if step.name and len(groups) > 1 and naming.PLACEHOLDER not in step.name:
            mistakes.append(f"For several columns, its name must hold {naming.PLACEHOLDER}.")
            groups = []
        for group in filter(None, groups):
            mistakes += self._kinds.misfits(step, group, next(iter(self._roles()), None))
        if mistakes or not is_whole:
            names = [step.name.partition("{")[0]] if step.name else [step.op]
            self._broken += [*filter(None, names), *(f"{c}_" for c in [*columns, *step.columns])]
            return
        for group in groups:
            mistakes += self._add(step, group)

    def _patterns(self, given: Sequence[str]) -> list[str]:
        known = self._with(self._made)
        return [
            p.strip() for one in given for p in ([one] if known.matching(one) else one.split(","))
        ]

    def _with(self, made: list[Column]) -> Log:
        return replace(self._log, columns=[*self._log.columns, *made])

    def _find(self, pattern: str) -> list[Column]:
        """A glob means the log's own features, or if it matches none of them, new columns."""
        known = self._with(self._made)
        if known.matching(pattern):
            return [known.single(pattern, "columns")]
        try:
            names = set(expand(known, [pattern], "columns"))
        except InputError:
            if pattern.startswith(tuple(self._late)):
                raise InputError(
                    f"Column {pattern!r} would be named only by the scan, so no step can use it. "
                    "Give hierarchical a depth; in place of one_hot, use its own column."
                ) from None
            if pattern.startswith(tuple(self._broken)) or (self._broken and "*" in pattern):
                return []
            raise
        own = [c for c in self._features() if c.name in names]
        if found := own or [column for column in self._made if column.name in names]:
            return found
        raise InputError(f"{pattern!r} matches no feature that has one value in a row.")

    def _roles(self) -> list[str]:
        return [column.name for column in self._label[0].columns] if self._label else []

    def _features(self) -> list[Column]:
        roles = self._roles()
        return [c for c in self._log.columns if c.shape == "single" and c.name not in roles]

    def _add(self, step: steps.Step, columns: Sequence[Column]) -> list[str]:
        names = [column.name for column in columns]
        stem = naming.stem_of(step, names)
        outputs = naming.outputs_of(step, stem)
        params: dict[str, Any] = step.model_dump(exclude=set(steps.Step.model_fields))
        as_numbers = self._kinds.reads_numbers(step, columns[0])
        if isinstance(step, steps.Woe):
            as_numbers &= bool(step.buckets) or names[0] not in self._kinds.categorical
            params["buckets"] = (step.buckets or _SCREEN_BUCKETS) if as_numbers else None
        if not outputs:
            params["name"] = stem
            self._late.append(stem)
        ready = max(self._ready.get(name, 0) for name in names) + _is_fitted(step)
        scan = ready * _is_fitted(step)
        one = Transform(step.op, names, outputs, "number" if as_numbers else "level", params, scan)
        self._transforms.append(one)
        for column in columns:
            self._use(column)
        mistakes = []
        for name in outputs:
            if name.casefold() in self._taken:
                mistakes.append(f"There is a column {name!r} already. Give the step a name.")
                continue
            self._taken.add(name.casefold())
            self._made.append(Column(name, "", output_type(one.op, one.reads)))
            self._ready[name] = ready
        return mistakes

    def _use(self, column: Column) -> str:
        if column.name not in self._ready:
            self._inputs[column.name] = Input(self._kinds.kind(column), list(column.missing))
        return column.name

    def _fold_columns(self) -> list[str]:
        """Never the label, or a fold would tell it."""
        if self._settings.unit:
            unit = self._log.single(self._settings.unit, "--unit")
            if unit.name in self._roles()[:1]:
                raise InputError("--unit must not be the label.")
            return [self._use(unit)]
        return sorted(self._use(column) for column in self._features())


def _is_fitted(step: steps.Step) -> bool:
    if isinstance(step, steps.Clip):
        return step.lower is None and step.upper is None
    if isinstance(step, steps.Bin):
        return not step.edges
    if isinstance(step, steps.Impute):
        return step.value is None or step.outliers is not None
    if isinstance(step, steps.Hierarchical):
        return not (step.depth or step.lengths)
    return step.op in _ALWAYS_FITTED
