"""Captions for time series: descriptions, caption-series pairs and the training corpus."""
