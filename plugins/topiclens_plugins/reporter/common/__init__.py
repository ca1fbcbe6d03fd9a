"""Sentences, ordering and templates that several reporters share."""
