"""Sizes past which a run is refused. docs/limits.md gives the reasons."""

FEATURES = 10_000
CLASSES = 1_000
BUCKETS = 1_000
TEXT_COLUMNS = 20_000
