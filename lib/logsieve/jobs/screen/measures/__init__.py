"""The measures and verdicts of features."""

# This fills `registry.MEASURES` before any module of the package reads it.
from logsieve.jobs.screen.measures import definitions as definitions
