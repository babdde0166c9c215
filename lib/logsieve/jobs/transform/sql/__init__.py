"""Turns fitted transforms into Spark SQL expressions."""
