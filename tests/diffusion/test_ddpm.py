import torch

from t2sfast.diffusion.ddpm import compute_ddpm_time, to_ddpm_state
from t2sfast.diffusion.parameterization import Parameterization
from t2sfast.models.t2s.config import DiTConfig


def test_euler_step_equals_ddim_step():
    z, noise, t = torch.tensor([0.7]), torch.tensor([-0.4]), compute_ddpm_time(torch.tensor([0.3, 0.6]))
    alpha_bar = torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)[[699, 399]]
    data = (to_ddpm_state(z, t[0]) - (1 - alpha_bar[0]).sqrt() * noise) / alpha_bar[0].sqrt()
    expected = alpha_bar[1].sqrt() * data + (1 - alpha_bar[1]).sqrt() * noise

    parameterization = Parameterization(DiTConfig(use_token_conditioning=False, ddpm=True))
    velocity = parameterization.compute_displacement(noise, z) / parameterization.compute_duration(t[0])
    torch.testing.assert_close(to_ddpm_state(z + (t[1] - t[0]) * velocity, t[1]), expected, rtol=0.02, atol=0)
