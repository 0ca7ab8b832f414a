import numpy as np
import pytest
import torch

from t2sfast.forecasting.pinball import compute_pinball_loss


@pytest.mark.parametrize("to_array", [np.array, torch.tensor])
def test_pinball_loss_weights_errors_by_level_and_preserves_dtype(to_array):
    errors = to_array([-4.0, 0.0, 8.0])
    loss = compute_pinball_loss(errors, to_array([[0.25], [0.5]]))
    assert loss.tolist() == [[3, 0, 2], [2, 0, 4]]
    assert loss.dtype == errors.dtype
