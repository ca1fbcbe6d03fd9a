"""Topic importances and differences, with their jackknife intervals."""
