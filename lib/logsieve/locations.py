"""Tells a path from a catalog table (`table:`) or a query (`sql:`)."""

TABLE, QUERY = "table:", "sql:"


def is_table(place: str | None) -> bool:
    return (place or "").startswith(TABLE)


def is_path(place: str | None) -> bool:
    return bool(place) and not (place or "").startswith((TABLE, QUERY))
