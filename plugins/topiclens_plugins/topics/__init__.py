"""Built-in topics components."""
