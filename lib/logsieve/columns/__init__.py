"""Turns Arrow columns into numbers and levels. numpy and Arrow only."""
