"""Forward passes from token ids to logits."""
