"""The `shortcuts` detector."""
