"""Built-in reporter components."""
