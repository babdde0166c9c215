"""Tells an input or an output that lies in the catalog from a path."""

TABLE, QUERY = "table:", "sql:"


def is_table(place: str | None) -> bool:
    return (place or "").startswith(TABLE)


def is_path(place: str | None) -> bool:
    return bool(place) and not (place or "").startswith((TABLE, QUERY))
