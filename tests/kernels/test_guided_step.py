import pytest
import torch

from t2sfast import ops


@pytest.mark.parametrize("size", [0, 1, 1024, 1237])
def test_guided_step_matches_float64(device: torch.device, size: int) -> None:
    z, conditional, unconditional, dt = torch.randn(4, size, generator=torch.Generator().manual_seed(0)).to(device)
    exact = ops.guided_step(z.double(), conditional.double(), unconditional.double(), 3, dt.double(), "torch")
    torch.testing.assert_close(
        ops.guided_step(z, conditional, unconditional, 3, dt, "triton"), exact.float(), atol=4e-6, rtol=1e-6
    )


def test_guided_step_propagates_gradients(device: torch.device) -> None:
    z, conditional, unconditional, dt = torch.ones(4, 5, device=device)
    conditional = conditional.clone().requires_grad_()
    ops.guided_step(z, conditional, unconditional, 3.0, dt, "triton").sum().backward()
    assert torch.equal(conditional.grad, 3 * dt)
