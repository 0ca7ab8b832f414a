"""Captions and embeddings from an OpenAI-compatible server."""
