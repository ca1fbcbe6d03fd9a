"""Built-in detector components."""
