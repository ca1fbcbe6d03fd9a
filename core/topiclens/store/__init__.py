"""The SQLite store of scores, attributions and fitted topics."""
