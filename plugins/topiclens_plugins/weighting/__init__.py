"""Built-in weighting components."""
