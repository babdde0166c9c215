"""The two rules of reading a value that a user's SQL needs too: markers, and float32's decimals.

They are SQL, so that Spark can still prune partitions by a filter. `columns` defines both.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from logsieve.columns.spec import Column
from logsieve.columns.spelling import marker_values
from logsieve.sources.sql.query import number, text

_CLOCK = "hour({0}) * 3600 + minute({0}) * 60 + double(extract(second from {0}))"
_SECONDS = {
    "date": "unix_date({0}) * 86400D",
    "timestamp": "unix_micros({0}) / 1e6D",
    "timestamp_ntz": "unix_date(date({0})) * 86400D + " + _CLOCK,
    "time": _CLOCK,
}
# The factor keeps the logarithm of a power of two from falling just below a whole number.
_EXPONENT = "floor(log2(abs({0}_wide) * 1.000000001D))"
# A step in this decimal place is at least the gap between float32 values. The next is less.
_PLACES = f"floor(log10(2D) * (23 - {_EXPONENT}))"
# Each step is a projection, so its values are computed once however often the next uses them.
# Casting through a string would be simpler, but Java before 19 prints too many digits for some
# values, which would then miss the edges that a fit found. Only extreme values go that way.
_DECIMAL_STEPS = [
    {"wide": "double({0})"},
    {"places": f"if(abs({{0}}_wide) between 1e-13D and 1e28D, {_PLACES}, null)"},
    {f"scale{more}": f"pow(10D, abs({{0}}_places + {more}))" for more in (0, 1)},
    {
        f"rounded{more}": f"if({{0}}_places + {more} >= 0, "
        f"rint({{0}}_wide * {{0}}_scale{more}) / {{0}}_scale{more}, "
        f"rint({{0}}_wide / {{0}}_scale{more}) * {{0}}_scale{more})"
        for more in (0, 1)
    },
    {
        "decimal": "case when float({0}_rounded0) = {0} then {0}_rounded0 "
        "when float({0}_rounded1) = {0} then {0}_rounded1 else double(string({0})) end"
    },
]


def is_marked(column: Column, sql_type: str) -> str | None:
    """Return whether a value is a missing marker, or None if no value can be one."""
    slot, values = column.slot, marker_values(column)
    if sql_type == "binary":
        value, markers = slot, [f"X'{marker.encode().hex()}'" for marker in column.missing]
    elif column.from_text or column.type == "text":
        value, markers = f"string({slot})", [*map(text, column.missing)]
    elif column.type == "integer":
        # Compared as integers, since a double cannot tell long ids apart.
        value, markers = slot, [f"{int(v)}L" for v in values if abs(v) < 2**63 and v == int(v)]
    else:
        value = _SECONDS.get(sql_type.partition("(")[0], "double({0})").format(slot)
        narrowed = "float" if sql_type == "float" else "double"
        markers = [f"double({narrowed}({number(marker)}))" for marker in values]
    return f"{value} in ({', '.join(markers)})" if markers else None


def with_decimals(frame: DataFrame, slots: Sequence[str]) -> DataFrame:
    """Add SLOT_decimal, the decimal that a float32 stands for, as `kernels.float32` finds it."""
    for step in _DECIMAL_STEPS if slots else ():
        made = (f"{sql} AS {{0}}_{name}".format(s) for s in slots for name, sql in step.items())
        frame = frame.selectExpr("*", *made)
    return frame
