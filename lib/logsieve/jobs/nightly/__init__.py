"""`nightly`: store one day's states, measure a window of days, and raise alerts."""
