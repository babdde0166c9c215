"""Binds --derive, --join and --history to a log. `features` computes their columns."""
