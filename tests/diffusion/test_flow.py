import pytest
import torch

from t2sfast.diffusion.flow import compute_flow_time


@pytest.mark.parametrize("length", [2, 96, 16384])
def test_flow_time_increases_from_zero_to_one(length):
    t = compute_flow_time(torch.linspace(0, 1, 100), torch.tensor(length))
    assert (t[0], t[-1]) == (0, 1)
    assert (t.diff() > 0).all()
