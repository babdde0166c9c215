"""Serves a fit without Spark, through the same stages that `apply` runs."""
