"""The training corpus of the bundled model."""
