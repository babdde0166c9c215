"""`logsieve.transform.fit` and `logsieve.transform.apply`."""
