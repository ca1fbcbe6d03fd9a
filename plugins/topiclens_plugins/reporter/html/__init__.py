"""The `html` reporter."""
