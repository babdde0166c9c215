"""The metrics of models."""
