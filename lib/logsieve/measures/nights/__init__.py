"""What executors and the driver work out for `nightly`."""
