"""`screen`: which features carry signal."""
