"""A model's options that speak of columns, such as `monotone_constraints`. Executors run this.

Every trial has other columns. So these options are kept by feature, and written out for each fit.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from logsieve.errors import InputError, counted, listing, suggestion

MONOTONE = ("monotone_constraints", "monotonic_cst")
# The options that hold a value for each column, and the value that leaves a column alone.
_NEUTRAL = dict.fromkeys(
    (*MONOTONE, "cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0
)
_NEUTRAL |= {"feature_contri": 1, "max_bin_by_feature": 255}
_GROUPS = ("interaction_constraints", "interaction_cst")
_CATEGORIES = ("categorical_feature", "categorical_features")
_FILES = ("forcedsplits_filename", "forcedbins_filename")
NAMES = (*_NEUTRAL, *_GROUPS, *_CATEGORIES, *_FILES)
# scikit-learn's words that hold for any columns.
KEYWORDS = ("pairwise", "no_interactions", "from_dtype")
# The owner of the column that holds the baseline.
BASELINE = -1


@dataclass(frozen=True)
class Layout:
    """How an option may refer to the features."""

    # Each feature's name, by its index.
    names: Sequence[str]
    in_use: Sequence[int]
    candidates: Sequence[int]
    # The features that hold no numbers.
    categories: frozenset[int]

    @staticmethod
    def of(
        names: Sequence[str], in_use: Sequence[str], named: Sequence[str], numbers: Sequence[bool]
    ) -> Layout:
        """Positions follow --in-use, then `named`, which is --features, and then the log."""
        place = {name: index for index, name in enumerate(names)}
        order = [place[name] for name in dict.fromkeys((*in_use, *named, *names)) if name in place]
        used = len(place.keys() & set(in_use))
        categories = frozenset(index for index, is_number in enumerate(numbers) if not is_number)
        return Layout(names, order[:used], order[used:], categories)

    @property
    def order(self) -> list[int]:
        return [*self.in_use, *self.candidates]

    def find(self, given: Any, option: str) -> int:
        """Return the feature that has this name, or this position."""
        if type(given) is int and 0 <= given < len(self.names):
            return self.order[given]
        if str(given) in self.names:
            return self.names.index(str(given))
        known = f" The features, from 0, are {listing(self.names[at] for at in self.order)}."
        hint = suggestion(str(given), self.names) or known
        raise InputError(f"--model-option {option}: {given!r} is not a feature.{hint}")


@dataclass(frozen=True)
class ColumnOptions:
    # By option: a value for each feature; groups of features; and the contents of a JSON file.
    values: dict[str, dict[int, float]] = field(default_factory=dict)
    groups: dict[str, list[set[int]]] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)
    neutral: Mapping[str, float] = field(default_factory=dict)
    # The numbers that the model is told to read as categories.
    categories: frozenset[int] = frozenset()
    # The features in use that `interaction_constraints` leaves out, and LightGBM so never uses.
    unused: frozenset[int] = frozenset()

    @staticmethod
    def of(given: Mapping[str, Any], layout: Layout, max_bin: int | None) -> ColumnOptions:
        values, groups, files, categories, unused = {}, {}, {}, set[int](), set[int]()
        for name, value in given.items():
            if name in _NEUTRAL:
                values[name] = _by_feature(name, value, layout)
            elif name in _GROUPS:
                listed = _items(value)
                listed = listed if any(map(_is_list, listed)) else [listed]
                groups[name] = [{layout.find(one, name) for one in _items(g)} for g in listed]
            elif name in _CATEGORIES:
                categories = _marked(name, value, layout)
            else:
                files[name] = _read(name, value, layout)
        if own := groups.get("interaction_constraints"):
            grouped = set[int]().union(*own)
            unused = set(layout.in_use) - grouped
            # A candidate that no group names would get no trial at all.
            own += [{index} for index in (*layout.candidates, BASELINE) if index not in grouped]
        neutral = _NEUTRAL | ({"max_bin_by_feature": max_bin} if max_bin else {})
        made = ColumnOptions(
            values, groups, files, neutral, frozenset(categories), frozenset(unused)
        )
        if wrong := sorted(made.monotone & (layout.categories | categories)):
            raise InputError(
                "--model-option: only a number can have a monotone constraint, and "
                f"{layout.names[wrong[0]]!r} is a category."
            )
        return made

    @property
    def monotone(self) -> set[int]:
        return {at for name in MONOTONE for at, sign in self.values.get(name, {}).items() if sign}

    @contextmanager
    def written(self, owners: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Yield the options for a matrix whose columns belong to these features."""
        options: dict[str, Any] = {
            name: [own.get(owner, self.neutral[name]) for owner in owners]
            for name, own in self.values.items()
        }
        for name, groups in self.groups.items():
            columns = ([at for at, owner in enumerate(owners) if owner in g] for g in groups)
            options[name] = [group for group in columns if group] or None
        with ExitStack() as folders:
            for name, content in self.files.items():
                if kept := _renumbered(content, {owner: at for at, owner in enumerate(owners)}):
                    path = Path(folders.enter_context(TemporaryDirectory()), "forced.json")
                    path.write_text(json.dumps(kept))
                    options[name] = str(path)
            yield options


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set)


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [name.strip() for name in value.removeprefix("name:").split(",")]
    return list(value) if _is_list(value) else [value]


def _by_feature(name: str, value: Any, layout: Layout) -> dict[int, float]:
    if isinstance(value, Mapping):
        found = {layout.find(key, name): own for key, own in value.items()}
    elif len(listed := _items(value)) in (len(layout.in_use), len(layout.names)):
        found = dict(zip(layout.order, listed, strict=False))
    else:
        order = [layout.names[index] for index in layout.order]
        in_use = f", or for the first {len(layout.in_use)} (--in-use)" if layout.in_use else ""
        raise InputError(
            f"--model-option {name} has {counted(len(listed), 'value')}. Give one for each of "
            f"{listing(order)}{in_use}. Or name the features, as in '{name}={{{order[0]}: 1}}'."
        )
    allowed = "-1, 0 or 1" if name in MONOTONE else "a number"
    for own in found.values():
        if not isinstance(own, int | float) or (name in MONOTONE and own not in (-1, 0, 1)):
            raise InputError(f"--model-option {name}: each value must be {allowed}, not {own!r}.")
    return {at: int(own) for at, own in found.items()} if name in MONOTONE else found


def _marked(name: str, value: Any, layout: Layout) -> set[int]:
    """Read a list of features, or a mask of them."""
    if all(isinstance(one, bool) for one in _items(value)):
        return {index for index, is_set in _by_feature(name, value, layout).items() if is_set}
    return {layout.find(one, name) for one in _items(value)}


def _read(name: str, path: Any, layout: Layout) -> Any:
    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"feature": layout.find(node.get("feature"), name)}

    try:
        return json.loads(Path(str(path)).read_text(), object_hook=lambda n: n and resolved(n))
    except (OSError, UnicodeError, json.JSONDecodeError) as error:
        raise InputError(f"--model-option {name}: {path} cannot be read as JSON: {error}") from None


def _renumbered(node: Any, column: Mapping[int, int]) -> Any:
    """Leave out the forced bins of an absent feature, and its forced split with those below it."""
    if isinstance(node, list):
        return [kept for one in node if (kept := _renumbered(one, column))]
    if not isinstance(node, dict) or node.get("feature") not in column:
        return None
    below = {side: _renumbered(node.get(side), column) for side in ("left", "right")}
    own = {key: value for key, value in node.items() if key not in below}
    return own | {"feature": column[node["feature"]]} | {s: n for s, n in below.items() if n}
