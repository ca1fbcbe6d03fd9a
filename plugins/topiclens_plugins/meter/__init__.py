"""The accounting of paid calls."""
