"""Learns the parameters of transforms from a log."""
