"""`evaluate`: how good each model is, and whether a challenger beats the baseline."""
