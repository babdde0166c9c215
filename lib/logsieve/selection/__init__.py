"""Searches for sets of features."""
