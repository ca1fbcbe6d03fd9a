"""The Protocols and values that the core and its plugins share."""
