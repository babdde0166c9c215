"""Every computed column, defined once and without Spark. Scans, `apply` and servers run this."""
