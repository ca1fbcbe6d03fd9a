"""The `slices` detector."""
