"""File formats and table parsing."""
