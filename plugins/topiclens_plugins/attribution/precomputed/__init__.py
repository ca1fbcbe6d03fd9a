"""The `precomputed` attribution: word values from a table."""
