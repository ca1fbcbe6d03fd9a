"""The `Result` of a run and the `Grid` of several."""
