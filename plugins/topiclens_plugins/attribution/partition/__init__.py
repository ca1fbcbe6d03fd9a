"""The `partition` attribution: Owen values with words as the players."""
