"""Asks Spark's plan about an input. No other package touches the JVM's plan.

The plan's classes are private and change between versions, so any surprise here falls back to what
plain Spark does. A call through Py4J is slow, so lists of files or columns cross in one call each.
"""
