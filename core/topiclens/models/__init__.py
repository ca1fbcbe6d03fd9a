"""The boundary around live models: loading, checks, label maps and cached scoring."""
