"""A sample of rows, its held-out splits, and the models that are trained on it."""
