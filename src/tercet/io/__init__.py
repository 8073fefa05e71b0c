"""Model files, ONNX export and table reading."""
