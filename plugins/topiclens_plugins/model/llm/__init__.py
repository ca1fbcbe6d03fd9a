"""Language models as classifiers, local or on a server."""
