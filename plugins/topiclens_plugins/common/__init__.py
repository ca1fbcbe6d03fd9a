"""Utilities for components of several kinds."""
