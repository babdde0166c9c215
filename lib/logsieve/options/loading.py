"""From keywords, flags and a YAML file to valid settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from logsieve.errors import InputError, counted, shortened, suggestion
from logsieve.options.fields import Options, flag

Settings = TypeVar("Settings", bound=Options)
# What a value must be, by the start of the name that pydantic gives its error.
_DEMANDS = {
    "value_error": "{error}",
    "greater_than_equal": "must be at least {ge:,}",
    "greater_than": "must be greater than {gt:,}",
    "less_than_equal": "must be at most {le:,}",
    "less_than": "must be less than {lt:,}",
    "literal_error": "must be {expected}",
    "finite_number": "must be a finite number",
    "int_": "must be a whole number",
    "float_": "must be a number",
    "bool_": "must be true or false",
    "string_": "must be text",
    "list_": "must be a list",
    "dict_": "must be a mapping",
}


def load_settings(model: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Validate the given options, which override those in the file `given["config"]`."""
    options = {name: value for name, value in given.items() if value is not None}
    if path := options.pop("config", None):
        options = _read_config(Path(path)) | options
    try:
        settings = model(**options)
        mistakes = settings.conflicts()
    except ValidationError as invalid:
        mistakes = [describe(dict(error), model) for error in invalid.errors()]
    if mistakes:
        mistakes += model.later_mistakes(options)
        raise InputError("\n".join(dict.fromkeys(mistakes)))
    return settings


def _read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            # Every scalar stays text, or `positive: no` and `missing: 007` would change meaning.
            options = yaml.load(file, yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the configuration {path}: {error}") from None
    if not isinstance(options, dict):
        raise InputError(f"The configuration {path} must be lines of `option: value`.")
    unset = ("", "~", "null")
    return {key.replace("-", "_"): value for key, value in options.items() if value not in unset}


def describe(
    error: dict[str, Any], model: type[Options], spell: Callable[[str], str] = flag
) -> str:
    """Say what is wrong with an option, in words that need no knowledge of pydantic."""
    name, kind, limits = str(error["loc"][0]), error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return f"Unknown option {name!r}.{suggestion(name, model.model_fields)}"
    if kind == "missing":
        return f"{spell(name)} is needed."
    if kind in ("too_long", "too_short"):
        bound, key = ("most", "max_length") if kind == "too_long" else ("least", "min_length")
        given = limits["actual_length"] or len(error["input"])
        return f"{spell(name)} takes at {bound} {counted(limits[key], 'value')}, not {given:,}."
    # Some versions of pydantic give the bound 1 of a float as 1.0.
    limits = {key: int(v) if v in (0, 1) else v for key, v in limits.items()}
    demands = (demand for start, demand in _DEMANDS.items() if kind.startswith(start))
    demand = next(demands, "must be of another kind").format(**limits)
    return f"{spell(name)} {demand}, not {shortened(repr(error['input']))}."
