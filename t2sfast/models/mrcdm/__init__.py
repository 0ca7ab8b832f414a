"""MR-CDM, the forecasting network. docs/mr-cdm.md lists its differences from the paper."""
