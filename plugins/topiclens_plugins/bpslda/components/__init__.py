"""BP-sLDA as a model, an attribution and a topic source."""
