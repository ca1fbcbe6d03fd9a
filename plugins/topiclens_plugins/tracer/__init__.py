"""Lookups of findings in training data."""
