"""`transform`: fit feature transforms once, and apply them to any log."""
