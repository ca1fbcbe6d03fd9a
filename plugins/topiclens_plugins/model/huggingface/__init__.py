"""The `huggingface` model: transformers sequence classifiers."""
