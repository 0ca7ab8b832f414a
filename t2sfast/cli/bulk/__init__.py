"""Resumable and multi-process runs of `generate --input`."""
