"""The `json` reporter, and the migrations of its released formats."""
