"""Binds a configuration's steps to a log's columns, and finds all its mistakes before any scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow.compute as pc

from logsieve import session
from logsieve.columns.spec import Column, Kind
from logsieve.errors import InputError
from logsieve.features.recipe import Derivation
from logsieve.features.steps.pipeline import (
    EMBEDDINGS,
    ENCODINGS,
    SUPERVISED,
    HeldOut,
    Input,
    Pipeline,
    Transform,
)
from logsieve.jobs.transform import steps
from logsieve.jobs.transform.options import FitSettings
from logsieve.jobs.transform.recipe import late_columns, recorded_options
from logsieve.measures.target import LabelRules
from logsieve.redaction import redacted
from logsieve.sources.failures import reading_mistakes
from logsieve.sources.log import Log
from logsieve.sources.roles import choose_roles, expand, refuse_ambiguous
from logsieve.state.entries import Roles

MOST_VOCABULARIES = 500
MOST_EMBEDDED_VALUES = 1_000_000

_COMBINING = ("cross", "row_stats", *EMBEDDINGS)
_ON_LEVELS = ("ordinal", "count", "count_rank", "one_hot", "hierarchical", "hash")
_ALWAYS_FITTED = ("rank", "scale", "one_hot", *ENCODINGS, *EMBEDDINGS)
_SCREEN_BUCKETS = 16
# A row is known by at most so many columns, which are chosen on the first rows.
_IDENTIFYING, _FIRST_ROWS = 16, 2_000

Label = tuple[Roles, LabelRules]


class Binder:
    def __init__(self, log: Log, settings: FitSettings) -> None:
        self._log, self._settings = log, settings
        self._has_label = bool(settings.label or settings.clicks or log.label)
        self._roles: list[str] = []
        self._categorical: list[str] = []
        # The types that the first lines of a text file suggest.
        is_text = any(column.from_text for column in log.columns)
        self._sql_types = dict(log.frame.select(*log.view()).dtypes) if is_text else {}
        types = log.stage_types
        self._sql_types |= {n: types[s].simpleString() for n, s in log.added.items() if s in types}
        self._inputs: dict[str, Input] = {}
        self._transforms: list[Transform] = []
        self._outputs: list[Column] = []
        # For each output, the number of scans after which it can be computed.
        self._ready: dict[str, int] = {}
        self._taken = {name.casefold() for name in log.names}
        # Name prefixes of the outputs of invalid steps. Using one is not a second mistake.
        self._invalid: list[str] = []
        # Name prefixes of the outputs that depend on the data, and so cannot be used by a step.
        self._unnamed: list[str] = []

    def bind(self) -> tuple[Pipeline, Label | None]:
        """Return the unfitted pipeline and the label, or raise one error with every mistake."""
        settings, label, held = self._settings, None, None
        mistakes: list[str] = []
        with _collecting(mistakes):
            self._categorical = expand(self._log, settings.categorical, "--categorical")
        if self._has_label:
            with _collecting(mistakes):
                label = choose_roles(self._log, settings)
                self._roles = [column.name for column in label[0].columns]
        for number, given in enumerate(settings.transforms, 1):
            step, its_mistakes = steps.read_step(given)
            self._add_step(step, its_mistakes)
            mistakes += steps.in_step(number, step, its_mistakes)
        if label and any(one.op in SUPERVISED for one in self._transforms):
            with _collecting(mistakes):
                held = self._held_out(label[0].label)
        for count, most, what in (
            (len(self._outputs), steps.MOST_NEW_COLUMNS, "new columns"),
            (sum(t.op in ENCODINGS for t in self._transforms), MOST_VOCABULARIES, "vocabularies"),
        ):
            if count > most:
                mistakes.append(
                    f"The steps make {count:,} {what}; the limit is {most:,}. Split them over fits."
                )
        added = [name for part in self._log.recipe for name in part.names]
        only: list[str] = []
        with _collecting(mistakes):
            made = [*(Column(name, "", "text") for name in added), *self._outputs]
            if settings.columns and self._unnamed:
                raise InputError(
                    "--columns cannot go with steps whose columns only the scan names."
                )
            only = expand(
                replace(self._log, columns=made, unusable={}), settings.columns, "--columns"
            )
        if mistakes:
            raise InputError("\n".join(dict.fromkeys(mistakes)))
        # As a path, the version 7.0 has two parts.
        paths = {one.columns[0] for one in self._transforms if one.op == "hierarchical"}
        for name in paths & self._inputs.keys():
            self._inputs[name] = replace(self._inputs[name], is_key=False)
        pipeline = Pipeline(
            self._inputs,
            self._transforms,
            derive=settings.derive,
            not_missing=settings.not_missing,
            float32="decimal",
            held_out=held,
            joined=redacted(self._log.joined),
            enriching=recorded_options(self._log, settings),
            reading=2,
            missing=settings.missing,
            added=added,
            derivations=[part for part in self._log.recipe if isinstance(part, Derivation)],
            late=late_columns(self._log, self._roles),
            only=only,
        )
        return pipeline, label

    def _add_step(self, step: steps.Step, mistakes: list[str]) -> None:
        """Add the step's transforms if it is valid, and else add to `mistakes`."""
        known = replace(self._log, columns=[*self._log.columns, *self._outputs])
        columns: dict[str, Column] = {}
        is_valid = not mistakes
        for given in step.columns:
            for pattern in [given] if known.matching(given) else given.split(","):
                found: list[Column] = []
                with _collecting(mistakes):
                    found = self._find(known, pattern.strip())
                columns |= {column.name: column for column in found}
                is_valid &= bool(found)
        chosen = list(columns.values())
        groups = [chosen] if step.op in _COMBINING else [[column] for column in chosen]
        if step.op in SUPERVISED and not self._has_label:
            mistakes.append("It needs --label, or --impressions and --clicks.")
        if is_valid and step.op in _COMBINING and len(chosen) < 2:
            mistakes.append("It needs two or more different columns.")
        if step.name and len(groups) > 1 and steps.PLACEHOLDER not in step.name:
            mistakes.append(f"For several columns, its name must hold {steps.PLACEHOLDER}.")
        else:
            self._check_columns(step, chosen, mistakes)
        if mistakes or not is_valid:
            self._invalid += [f"{name}_" for name in [*columns, *step.columns]]
            if prefix := (step.name or step.op).partition("{")[0]:
                self._invalid.append(prefix)
            return
        for group in groups:
            self._add_transform(step, group, mistakes)

    def _find(self, known: Log, pattern: str) -> list[Column]:
        """A glob matches the log's own features, or earlier outputs if it matches no feature."""
        if known.matching(pattern):
            return [known.single(pattern, "columns")]
        try:
            names = set(expand(known, [pattern], "columns"))
        except InputError:
            if pattern.startswith(tuple(self._unnamed)):
                raise InputError(
                    f"Column {pattern!r} would be named only by the scan, so no step can use it. "
                    "Give hierarchical a depth; in place of one_hot, use its own column."
                ) from None
            if pattern.startswith(tuple(self._invalid)) or (self._invalid and "*" in pattern):
                return []
            raise
        for candidates in (self._features(), self._outputs):
            if found := [column for column in candidates if column.name in names]:
                return found
        raise InputError(f"{pattern!r} matches no feature that has one value in a row.")

    def _features(self) -> list[Column]:
        return [c for c in self._log.columns if c.shape == "single" and c.name not in self._roles]

    def _check_columns(self, step: steps.Step, columns: list[Column], mistakes: list[str]) -> None:
        for column in columns:
            with _collecting(mistakes):
                if column.name not in self._categorical:
                    refuse_ambiguous(self._log, [column])
            is_words = column.type == "text" or column.name in self._log.worded
            if self._reads_numbers(step, column) and is_words:
                mistakes.append(
                    f"It needs numbers, and column {column.name!r} holds text. Name words that "
                    "mean missing with --missing, or make a number of it with --derive."
                )
            if step.op in SUPERVISED and column.name in self._roles[:1]:
                mistakes.append(f"Column {column.name!r} is the label itself.")
            crosses_levels = isinstance(step, steps.Cross) and not step.operator
            has_fractions = column.type != "time" and self._is_continuous(column)
            if crosses_levels and has_fractions and column.name not in self._categorical:
                mistakes.append(
                    f"Column {column.name!r} holds fractions. Give an operator, or to cross it as "
                    "a category, bin it or name it with --categorical."
                )
        if isinstance(step, steps.Embedding):
            if step.sample_rows * len(columns) > MOST_EMBEDDED_VALUES:
                most = MOST_EMBEDDED_VALUES // len(columns)
                mistakes.append(f"With {len(columns):,} columns, sample_rows can be {most:,}.")
            if step.op != "spectral" and step.dimensions > len(columns) > 1:
                mistakes.append("dimensions must not be more than the columns.")

    def _add_transform(self, step: steps.Step, columns: list[Column], mistakes: list[str]) -> None:
        names = [self._use(column) for column in columns]
        stem = step.stem(names)
        outputs = steps.output_names(step, stem)
        params = step.model_dump(exclude=set(steps.Step.model_fields))
        as_numbers = self._reads_numbers(step, columns[0])
        if isinstance(step, steps.Woe):
            as_numbers &= bool(step.buckets) or names[0] not in self._categorical
            params["buckets"] = (step.buckets or _SCREEN_BUCKETS) if as_numbers else None
        if not outputs:
            params["name"] = stem
            self._unnamed.append(stem)
        inputs_ready = max(self._ready.get(name, 0) for name in names)
        scan = inputs_ready + 1 if _needs_fitting(step) else 0
        one = Transform(step.op, names, outputs, "number" if as_numbers else "level", params, scan)
        self._transforms.append(one)
        for name in outputs:
            if name.casefold() in self._taken:
                mistakes.append(f"There is a column {name!r} already. Give the step a name.")
                continue
            self._taken.add(name.casefold())
            self._outputs.append(Column(name, "", one.output_type))
            self._ready[name] = max(inputs_ready, scan)

    def _use(self, column: Column) -> str:
        """Record how the fit reads the column, unless it is an earlier output. Return its name."""
        if column.name not in self._ready:
            self._inputs[column.name] = self._input(column)
        return column.name

    def _input(self, column: Column) -> Input:
        is_key = column.may_spell_numbers and self._kind(column) == "text"
        return Input(self._kind(column), list(column.missing), is_key)

    def _held_out(self, label: Column) -> HeldOut:
        """Choose the columns by which a row is known.

        What a join, a history or a window adds is none of them: it may differ in a part of the log.
        """
        log, named = self._log, self._log.times[:1]
        if self._settings.unit:
            named.append(log.single(self._settings.unit, "--unit"))
            if named[-1] == label:
                raise InputError("--unit must not be the label.")
        added = tuple(log.added.values())
        plain = [name for name, derived in log.derived.items() if not derived.has_window]
        usable = [
            column
            for column in self._features()
            if column.name not in log.ambiguous and len(log.matching(column.name)) == 1
        ]
        own = [column for column in usable if not column.slot.startswith(added)]
        encoded = [log.single(name, "columns") for name in self._encoded_inputs()]
        first = [*named, *(c for c in encoded if c in own or c.name in plain)]
        first = list(dict.fromkeys(first))[: _IDENTIFYING // 2]
        others = self._most_telling([c for c in own if c not in first], _IDENTIFYING - len(first))
        columns = [*first, *others] or encoded
        inputs = {c.name: self._input(c) for c in (*columns, label)}
        return HeldOut([column.name for column in columns], label.name, inputs)

    def _encoded_inputs(self) -> list[str]:
        """Return the inputs of woe and target, following chains back to the log."""
        used: set[str] = set()
        for one in reversed(self._transforms):
            if one.op in SUPERVISED or used.intersection(one.outputs):
                used.update(one.columns)
        return [name for name in self._inputs if name in used and name not in self._roles]

    def _most_telling(self, columns: list[Column], most: int) -> list[Column]:
        """Keep the columns with the most values. Fractions lose ties, as exports round them."""
        if len(columns) <= most:
            return columns
        log = self._log
        hashes = [f"xxhash64({column.slot}) as {column.slot}" for column in columns]
        with reading_mistakes(log.description):
            first = session.table_of(log.frame.selectExpr(*hashes).limit(_FIRST_ROWS))
        values = {column: pc.count_distinct(first[column.slot]).as_py() for column in columns}
        return sorted(columns, key=lambda c: (-values[c], c.type == "float"))[:most]

    def _reads_numbers(self, step: steps.Step, column: Column) -> bool:
        if isinstance(step, steps.Cross):
            return bool(step.operator)
        if isinstance(step, steps.Woe):
            return bool(step.buckets) or self._is_continuous(column)
        return step.op in steps.OPS and step.op not in _ON_LEVELS

    def _is_continuous(self, column: Column) -> bool:
        if self._kind(column) == "text":
            return False
        is_fraction = column.from_text and self._sql_types.get(column.name) == "double"
        return is_fraction or column.type in ("float", "time")

    def _kind(self, column: Column) -> Kind:
        if column.type == "text" or (column.from_text and column.name in self._categorical):
            return "text"
        if column.type == "time" or column.type == "boolean":
            return column.type
        is_text = column.from_text and self._sql_types.get(column.name) == "string"
        return "text" if is_text else "number"


def _needs_fitting(step: steps.Step) -> bool:
    if isinstance(step, steps.Clip):
        return step.lower is None and step.upper is None
    if isinstance(step, steps.Bin):
        return not step.edges
    if isinstance(step, steps.Impute):
        return step.value is None or step.outliers is not None
    if isinstance(step, steps.Hierarchical):
        return not (step.depth or step.lengths)
    return step.op in _ALWAYS_FITTED


@contextmanager
def _collecting(mistakes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as mistake:
        mistakes.append(str(mistake))
