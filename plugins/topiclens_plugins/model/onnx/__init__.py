"""The `onnx` model."""
