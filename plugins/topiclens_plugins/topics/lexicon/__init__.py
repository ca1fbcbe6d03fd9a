"""Topics from word lists."""
