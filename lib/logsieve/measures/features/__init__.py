"""Measures of features, for the screen."""
