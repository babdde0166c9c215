"""Mergeable statistics and their sharding. numpy and Arrow only."""
