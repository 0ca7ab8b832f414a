"""Matplotlib figures of arrays. No module uses pyplot, so none needs a display or changes global state."""
