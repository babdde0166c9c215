"""The two rules of reading a value that a user's SQL needs too: markers, and float32's decimals.

They are SQL, so that Spark can still prune partitions by a filter. `columns` defines both.
"""

from logsieve.columns.spec import Column
from logsieve.columns.spelling import marker_values
from logsieve.sources.sql.query import Query, number, text

_CLOCK = "hour({0}) * 3600 + minute({0}) * 60 + double(extract(second from {0}))"
_SECONDS = {
    "date": "unix_date({0}) * 86400D",
    "timestamp": "unix_micros({0}) / 1e6D",
    "timestamp_ntz": "unix_date(date({0})) * 86400D + " + _CLOCK,
    "time": _CLOCK,
}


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


def shortest_decimal(query: Query, widened: str) -> str:
    """Turn a widened float32 into the decimal that it stands for, as `kernels.float32` does.

    Casting through a string would be simpler, but Java before 19 prints too many digits for some
    values, which would then miss the edges that the fit found. Only extreme values go that way.
    """
    # The factor keeps the logarithm of a power of two from falling just below a whole number.
    exponent = f"floor(log2(abs({widened}) * 1.000000001D))"
    # A step in this decimal place is at least the gap between float32 values. The next is less.
    places = f"floor(log10(2D) * (23 - {exponent}))"
    places = query.let(f"if(abs({widened}) between 1e-13D and 1e28D, {places}, null)")
    cases = []
    for count in (places, f"({places} + 1)"):
        scale = query.let(f"pow(10D, abs({count}))")
        fraction, whole = (
            f"rint({widened} * {scale}) / {scale}",
            f"rint({widened} / {scale}) * {scale}",
        )
        rounded = query.let(f"if({count} >= 0, {fraction}, {whole})")
        cases.append(f"when float({rounded}) = float({widened}) then {rounded}")
    return query.let(f"case {' '.join(cases)} else double(string(float({widened}))) end")
