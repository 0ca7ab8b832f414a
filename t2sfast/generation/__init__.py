"""Text-to-series generation: request validation, batching, the PyTorch pipeline and post-processing."""
