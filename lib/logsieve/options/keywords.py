"""A command's options as the keywords of a Python function, with the types that they accept."""

import datetime
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from textwrap import fill
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from logsieve.options.fields import Options

Location = str | os.PathLike[str]
# One name, several with commas between them, or a list. Names of columns may be globs.
Names = str | Sequence[str]
Value = str | float | bool
# What a flag that may be repeated takes: its text, a mapping, or a list of these or of lists.
Items = Value | Mapping[Any, Any] | Sequence[Value | Sequence[str] | Mapping[Any, Any]]
Dates = str | datetime.date | Sequence[str | datetime.date]

Function = TypeVar("Function", bound=Callable[..., Any])
# Text stands for other things in these options, which are known by their placeholder in --help.
_TEXTS = dict.fromkeys(("OUT", "FITTED", "SNAPSHOT", "FILE", "DIR"), "Location")
_TEXTS |= {"COLS": "Names", "VALUE": "Value", "YYYY-MM-DD": "Dates"}
_CONFIG = FieldInfo(
    annotation=str, default=None, title="FILE", description="YAML file of options; keywords win"
)


def keywords_of(settings: type[Options]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` for `help()` and Jupyter, in its signature and its text.

    Editors and type checkers read the same signature from a stub: see tests/docs/stubs.py.
    """

    def spelled_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:"]
        groups = (*settings.grouped().values(), {"config": _CONFIG})
        for name, field in (option for group in groups for option in group.items()):
            if name not in signature.parameters:
                kind, annotation = inspect.Parameter.KEYWORD_ONLY, f"{_type(field)} | None"
                parameters.append(
                    inspect.Parameter(name, kind, default=None, annotation=annotation)
                )
                line = f"{name}: {described(field)}"
                lines.append(fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
        function.__doc__ = "\n".join(lines)
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return spelled_out


def described(field: FieldInfo) -> str:
    has_default = field.default is not False and field.default not in (None, [])
    return (field.description or "") + (f" (default: {field.default})" if has_default else "")


def _type(field: FieldInfo) -> str:
    return " | ".join(_accepted(field.annotation, field.title or ""))


def _accepted(kind: Any, placeholder: str) -> list[str]:
    """Name the types that validation turns into `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _accepted(arguments[0], placeholder)
    if origin is Literal:
        return [f"Literal[{', '.join(map(repr, arguments))}]"]
    if origin is list:
        [item, *_] = _accepted(arguments[0], "")
        if item in ("int", "float"):
            return ["str", item, f"Sequence[{item}]"]
        is_name = item == "str" or item.startswith("Literal")
        return [
            "Names" if is_name and "=" not in placeholder and placeholder != "VALUE" else "Items"
        ]
    if arguments:
        members = (one for one in arguments if one is not type(None))
        return [name for one in members for name in _accepted(one, placeholder)]
    if kind in (bool, int, float, Any):
        return ["Any" if kind is Any else kind.__name__]
    return [
        _TEXTS.get(placeholder, "str") if kind is str or kind.__name__ == "SecretStr" else "Items"
    ]
