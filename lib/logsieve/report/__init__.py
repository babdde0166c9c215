"""Shows result tables to people."""
