"""Sizes past which a run is refused. docs/limits.md gives the reasons."""

FEATURES = 10_000
CLASSES = 1_000
MODELS = 200
SEGMENTS = 1_000
THRESHOLDS = 1_000
LIST_DEPTH = 100_000
BUCKETS = 1_000
TEXT_COLUMNS = 20_000
