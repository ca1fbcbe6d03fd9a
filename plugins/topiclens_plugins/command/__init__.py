"""Built-in command components."""
