"""Paths and tables to DataFrames; column roles; checks made before the scan."""
