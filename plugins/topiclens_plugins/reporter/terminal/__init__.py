"""The `terminal` reporter."""
