"""`demo`: synthetic click logs to try the jobs on."""
