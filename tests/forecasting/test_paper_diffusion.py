import numpy as np
import pytest
import torch

from t2sfast.diffusion.ddpm import to_ddpm_state
from t2sfast.forecasting.paper_diffusion import DenoisingObjective, sample_futures, take_ancestral_step
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig
from t2sfast.models.mrcdm.paper_model import PaperMRCDM


def create_random_model(**switches):
    torch.manual_seed(0)
    model = PaperMRCDM(PaperConfig(20, 30, 2, PaperArchitecture(steps=2, width=8, depth=1, channels=4, **switches)))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def test_ancestral_step_samples_ddpm_posterior():
    alpha_bar, next_alpha_bar = 0.3, 0.45
    t, next_t = (value**0.5 / (value**0.5 + (1 - value) ** 0.5) for value in (alpha_bar, next_alpha_bar))
    z, data, noise = torch.randn(3, 5, generator=torch.Generator().manual_seed(0))
    beta = 1 - alpha_bar / next_alpha_bar
    mean = next_alpha_bar**0.5 * beta * data + (1 - beta) ** 0.5 * (1 - next_alpha_bar) * to_ddpm_state(z, t)
    expected = mean / (1 - alpha_bar) + (beta * (1 - next_alpha_bar) / (1 - alpha_bar)) ** 0.5 * noise
    torch.testing.assert_close(to_ddpm_state(take_ancestral_step(z, data, noise, t, next_t), next_t), expected)


@pytest.mark.parametrize("switches", [{}, {"windows": ()}, {"gated": False}, {"dropped": 1}, {"conditioned": False}])
def test_only_unconditional_variant_ignores_history(switches):
    model, history = create_random_model(**switches), torch.randn(2, 2, 30)
    with torch.inference_mode():
        first, second = sample_futures(model, history, (0, np.zeros(2, int), np.zeros(2, int)))
    assert first.shape == (2, 20)
    assert torch.allclose(first, second, atol=1e-5) == ("conditioned" in switches)


def test_history_reaches_forecast_only_through_unet():
    model = create_random_model().requires_grad_(False)
    for parameter in model.unet.output_projection.parameters():
        parameter.zero_()
    assert not sample_futures(model, 5 + torch.randn(1, 2, 30), (0, np.zeros(1, int), np.zeros(1, int))).any()


def test_every_parameter_receives_gradient():
    model = create_random_model()
    sum(DenoisingObjective(model)(torch.randn(4, 2, 50), torch.Generator()).values()).backward()
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.any()] == []
