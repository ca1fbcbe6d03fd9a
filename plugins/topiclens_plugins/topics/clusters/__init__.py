"""The `clusters` topic source."""
