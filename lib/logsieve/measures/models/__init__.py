"""Measures of models and ensembles."""
