"""`discover`: try thousands of new features, and list those that lift a model."""
