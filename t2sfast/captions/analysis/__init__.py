"""Feature extraction from a series. Imports no PyTorch."""
