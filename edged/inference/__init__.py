"""ONNX sessions, model cards and third-party weights."""
