"""Caption tokenization and number parsing. Imports no PyTorch."""
