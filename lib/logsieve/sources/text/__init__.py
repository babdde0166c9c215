"""Opens text inputs: CSV and other delimited files, JSON Lines and LibSVM."""
