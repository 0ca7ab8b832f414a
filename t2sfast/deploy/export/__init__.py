"""Tracing, graph rewriting and verification for ONNX export. Requires PyTorch."""
