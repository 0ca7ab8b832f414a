import pytest
import torch

from t2sfast import ops


@pytest.mark.parametrize("guidance", [0.0, 1.0, 2.5])
def test_guidance_extrapolates_from_unconditional_velocity(guidance: float) -> None:
    z, conditional, unconditional, dt = torch.randn(4, 37, generator=torch.Generator().manual_seed(0))
    expected = z + dt * (unconditional + guidance * (conditional - unconditional))
    torch.testing.assert_close(ops.guided_step(z, conditional, unconditional, guidance, dt, "torch"), expected)


def test_guidance_is_ignored_without_unconditional_velocity() -> None:
    z, conditional, dt = torch.randn(3, 37, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(ops.guided_step(z, conditional, None, 9.0, dt, "torch"), z + dt * conditional)
