"""Built-in runner components."""
