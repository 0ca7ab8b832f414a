"""The pinball (quantile) loss, for NumPy arrays and PyTorch tensors."""

from typing import Any


def compute_pinball_loss(errors: Any, levels: Any) -> Any:
    """Return the elementwise loss. `errors` is target minus predicted quantile, and broadcasts with `levels`."""
    return errors * (levels - 1.0 * (errors < 0))  # PyTorch cannot subtract a boolean tensor
