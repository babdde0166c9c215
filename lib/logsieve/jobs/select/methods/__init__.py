"""The selection methods."""
