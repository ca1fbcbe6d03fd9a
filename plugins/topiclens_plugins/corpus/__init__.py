"""Built-in corpus components."""
