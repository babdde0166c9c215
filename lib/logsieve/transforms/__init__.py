"""Feature transforms: planned from a configuration, fitted in a scan, applied as Spark SQL."""
