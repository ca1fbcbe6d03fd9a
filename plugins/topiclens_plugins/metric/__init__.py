"""The rows of `metrics.csv`."""
