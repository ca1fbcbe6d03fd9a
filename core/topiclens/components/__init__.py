"""Finding components, and setting their options."""
