"""Metrics, baselines and reports for generators and forecasters."""
