"""The parser of `--truth-column`."""
