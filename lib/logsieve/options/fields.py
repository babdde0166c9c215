"""How an option is declared."""

from collections.abc import Mapping
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo


def _as_text(value: Any) -> Any:
    """YAML and Python callers write `positive: 1` and `positive: yes` without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Path) else value


def as_list(value: Any) -> Any:
    if isinstance(value, Mapping):
        listed = {k: v if isinstance(v, list | tuple) else [v] for k, v in value.items()}
        return [f"{key}={_as_text(item)}" for key, items in listed.items() for item in items]
    return list(value) if isinstance(value, list | tuple | set) else [value]


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]


def option(default: Any, metavar: str | None, description: str, **bounds: Any) -> Any:
    return Field(default, title=metavar, description=description, **bounds)


class Options(BaseModel):
    """A group of options. Its docstring heads them in --help."""

    # Before 2.10, pydantic warns of any field whose name starts with `model_`.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )
    # The inherited options that this command does not accept.
    not_offered: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def offered(cls) -> dict[str, FieldInfo]:
        return {name: one for name, one in cls.model_fields.items() if name not in cls.not_offered}

    @classmethod
    def grouped(cls) -> dict[str, dict[str, FieldInfo]]:
        """Return the offered options under the heading of the first group that declares each."""
        offered, groups = cls.offered(), dict[str, dict[str, FieldInfo]]()
        for group in (one for one in cls.__mro__ if one.__bases__ == (Options,)):
            own = {name: offered.pop(name) for name in get_annotations(group) if name in offered}
            groups.setdefault(group.__doc__ or "", {}).update(own)
        return groups

    def conflicts(self) -> list[str]:
        given = sorted(self.not_offered & self.model_fields_set)
        return [f"{flag(name)} is not an option of this command." for name in given]

    @staticmethod
    def later_mistakes(options: Mapping[str, Any]) -> list[str]:
        """Return the mistakes that the job would report later, so that all are shown at once."""
        return []


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def comma_separated(value: Any) -> Any:
    parts: list[Any] = []
    for item in as_list(value):
        parts += item.split(",") if isinstance(item, str) else [item]
    return parts
