from dataclasses import replace

import numpy as np
import pytest
import torch

from t2sfast import Generator
from t2sfast.diffusion.official_ddpm import sample_step_noise
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.ops import Runtime
from tests.support.tiny_models import TINY_PAPER_CONFIG, assert_series_close, create_perturbed_model

STEPS = 6
CONFIG = replace(
    TINY_PAPER_CONFIG, dit=replace(TINY_PAPER_CONFIG.dit, ddpm=True, official_ddpm=True), encoder=None, steps=STEPS
)
EMBEDDINGS = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)


@pytest.fixture(scope="module")
def generator():
    return Generator(create_perturbed_model(CONFIG), "cpu", "fp32")


@torch.no_grad()
def test_sampler_matches_posterior_mean_form(generator):
    """The reference uses equation 7 of Ho et al., whereas the sampler uses equation 11."""
    model, layout = generator.model, PackedLayout(CONFIG.grid, [24, 24])
    noise = np.random.default_rng(1).normal(size=(2, 64, 30)).astype(np.float32)
    z, betas = torch.from_numpy(noise).mT.flatten(0, 1), torch.linspace(1e-4, 0.02, STEPS, dtype=torch.float64)
    alpha_bars = [1.0, *torch.cumprod(1 - betas, 0).tolist()]
    contexts = [model.flow.build_context(layout, scale * torch.from_numpy(EMBEDDINGS)) for scale in (1, 0)]
    for step, beta in reversed(list(enumerate(betas.tolist()))):
        conditional, unconditional = (model.flow(z, torch.tensor([step]), x, layout, Runtime()) for x in contexts)
        previous, current = alpha_bars[step : step + 2]
        data = (z - (1 - current) ** 0.5 * (3 * conditional - 2 * unconditional)) / current**0.5
        z = (previous**0.5 * beta * data + (1 - beta) ** 0.5 * (1 - previous) * z) / (1 - current)
        z += beta**0.5 * sample_step_noise((5, np.arange(2), np.zeros(2, int)), step, layout, 64, "torch")
    actual = generator.generate_from_embeddings(EMBEDDINGS, 24, noise, guidance=3, seed=5)
    assert_series_close(actual, model.vae.decode(z, layout).view(2, 24).numpy())


def test_step_noise_is_uncorrelated_across_steps_and_seeds():
    layout, indices = PackedLayout(CONFIG.grid, [24]), np.zeros(1, int)
    noise = [
        sample_step_noise((seed, indices, indices), step, layout, 64, "torch").flatten()
        for seed in (0, 1, 2**64 - 1)
        for step in (-1, 0, 1)  # step -1 has the keys of the initial noise
    ]
    assert np.abs(np.cov(noise) - np.eye(9)).max() < 0.15


def test_saved_model_reproduces_a_row_in_any_batch(generator, tmp_path):
    generator.save_pretrained(tmp_path)
    reloaded = Generator.from_pretrained(tmp_path, "cpu", "fp32", "torch")
    assert reloaded.config == CONFIG
    assert_series_close(
        reloaded.generate_from_embeddings(EMBEDDINGS[:1], 50, seed=1),
        generator.generate_from_embeddings(EMBEDDINGS, [50, 24], seed=1)[:1],
    )


def test_unsupported_features_are_rejected(generator, tmp_path):
    with pytest.raises(ValueError, match="solver 'midpoint' does not apply"):
        generator.generate_from_embeddings(EMBEDDINGS, 24, solver="midpoint")
    with pytest.raises(ValueError, match=r"ONNX export does not support .* official DDPM checkpoint"):
        generator.export_onnx(tmp_path)
    with pytest.raises(ValueError, match="training does not support"):
        generator.fit(None, np.ones((2, 24)), embeddings=EMBEDDINGS)
