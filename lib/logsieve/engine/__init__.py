"""Runs a job's scan on Spark. It moves states between tasks, and knows no statistics and no job."""
