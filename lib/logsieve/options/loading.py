"""From keywords, flags and a YAML file to valid settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from logsieve.errors import InputError, suggestion
from logsieve.options.declaring import Options, flag

Settings = TypeVar("Settings", bound=Options)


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
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        return f"Unknown option {name!r}.{suggestion(name, model.model_fields)}"
    demand = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{spell(name)} {demand}, not {error['input']!r}."
