"""`compare`: what changed between two stored runs."""
