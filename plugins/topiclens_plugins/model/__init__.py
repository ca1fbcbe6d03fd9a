"""Built-in model components."""
