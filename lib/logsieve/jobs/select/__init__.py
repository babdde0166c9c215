"""`select`: which features work best together."""
