"""Built-in attribution components."""
