"""The stages in sequence: a run, a dry run, and their resource checks."""
