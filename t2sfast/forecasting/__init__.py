"""Forecasting with MR-CDM. Only `sampler` and `fitting` import PyTorch."""
