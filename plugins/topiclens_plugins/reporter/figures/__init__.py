"""The `figures` reporter."""
