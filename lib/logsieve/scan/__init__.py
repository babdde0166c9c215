"""Runs a job over a log on Spark. It moves blobs and knows no statistics."""
