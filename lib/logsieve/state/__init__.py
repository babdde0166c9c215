"""Mergeable summaries of rows, and their stored form. Start with `contract` and `cells`."""
