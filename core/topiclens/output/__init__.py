"""The output directory, the calls to reporters, and `result.json`."""
