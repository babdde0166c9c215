"""Pure functions from states to numbers, shared by the jobs."""
