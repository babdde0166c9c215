"""What is known of a column before the scan."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["integer", "float", "boolean", "time", "text"]
# How a column is meant, whatever type a file gives it.
Kind = Literal["number", "time", "boolean", "text"]
# One value in a row; a list of levels; or many dimensions, of which the absent ones are 0 (a
# vector, a LibSVM line) or missing (a map).
Shape = Literal["single", "list", "vector", "libsvm", "map"]

# The chunk column that describes a row which could not be read, and is null for all others.
FLAW_SLOT = "_logsieve_flaw"
# The chunk column that names a JSON field which the first lines did not show.
UNSEEN_SLOT = "_logsieve_unseen"
# The column of a frame that holds a delimited row's fields as one array: see `RowSource.fields`.
FIELDS_SLOT = "_logsieve_fields"


def backticked(name: str) -> str:
    """Write a name as one identifier of Spark SQL, whatever it holds."""
    return "`" + name.replace("`", "``") + "`"


def slot_at(position: int) -> str:
    """Name a column by position: Spark reads dots and backticks in real names as syntax."""
    return f"_logsieve_{position}"


@dataclass(frozen=True)
class Column:
    name: str
    slot: str
    type: ColumnType
    # The values arrive as text, and `type` is only what the first lines suggest. "integer" then
    # means undecided: the whole scan chooses between integer, float and text.
    from_text: bool = False
    missing: tuple[str, ...] = ()
    decimal: str = "."
    day_first: bool | None = None
    # The bytes were decoded by a text reader, which marks those that it could not decode.
    decoded: bool = False
    # A strict decoder has accepted all of those bytes, so any such mark is the file's own.
    verified: bool = False
    # Unless the shape is "single", `type` is the type of the items.
    shape: Shape = "single"
    # What separates the items of a list that is written as one text.
    separator: str | None = None
    # The values are float32, and stand for their shortest decimals: see `kernels.float32`.
    is_float32: bool = False

    @property
    def may_spell_numbers(self) -> bool:
        """Whether its values are texts that may stand for numbers, as in a CSV file."""
        return self.from_text and self.type in ("integer", "float")
