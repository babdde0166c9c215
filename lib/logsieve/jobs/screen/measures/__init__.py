"""The measures and verdicts of features."""
