"""A model of a user's table, whose columns are generated together. Only `training` and `model` import PyTorch."""
