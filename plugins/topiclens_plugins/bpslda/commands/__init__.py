"""The `topiclens bpslda` commands."""
