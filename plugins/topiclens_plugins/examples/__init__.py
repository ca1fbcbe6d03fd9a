"""Examples with which the conformance kit checks the built-in components."""
