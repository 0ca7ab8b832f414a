"""Helpers that import nothing else from t2sfast. Only `devices` imports PyTorch."""
