"""The rule-based captioner behind `describe`. Imports no PyTorch."""
