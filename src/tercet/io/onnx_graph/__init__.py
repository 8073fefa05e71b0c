"""The parts of an ONNX graph: its operations, its inputs, and each family of model."""
