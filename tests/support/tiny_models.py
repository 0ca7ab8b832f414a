"""Small untrained models and a tolerance check for the ONNX tests."""

from dataclasses import replace

import numpy as np
import torch

from t2sfast.models.t2s.config import PAPER_CONFIG, DiTConfig, EncoderConfig, LAVAEConfig, T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.word_embedding import WordEmbedding

TINY_DIT_CONFIG = DiTConfig(16, 1, 2, 16, 16)
TINY_ENCODER_CONFIG = EncoderConfig(192, 16, 2, 16, 1, 1, 16, 2, 1)
# The two bounds round to the same float32 value.
TINY_COMPACT_CONFIG = T2SConfig(
    dit=TINY_DIT_CONFIG, encoder=TINY_ENCODER_CONFIG, steps=3, distilled_steps=2, bounds=(1e9 + 0.25, 1e9 + 7.5)
)
TINY_PAPER_CONFIG = replace(
    PAPER_CONFIG,
    vae=LAVAEConfig(64, 8, 8, 1, True, False),
    dit=replace(TINY_DIT_CONFIG, use_token_conditioning=False),
    steps=2,
)
CAPTIONS = [
    "rises from 0.004 to 0.009",
    "flat",
    "three spikes, a period of 7, and a low of -4 at point 20, then a jump of 15% in the last 5 points",
    "from 1,000,000,000 to 1,000,000,010",
    "a slow wave that fades away",
    "12 cycles around 2.5e20",
]


@torch.no_grad()
def create_perturbed_model(config):
    """Every layer affects the output, and roles, control variables and scale prior components vary by caption."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(3)
        model = T2S(config, WordEmbedding.load(BUNDLED_DIRECTORY) if config.encoder else None)
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
        if hasattr(model, "scale_prior"):
            model.scale_prior.components.uniform_(-1, 0.5)
    return model


def assert_series_close(actual_series, expected_series):
    """Require equal dtypes and shapes, and an RMS error within 1e-3 standard deviations plus one ulp of the maximum."""
    for actual, expected in zip(actual_series, expected_series, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        expected64 = expected.astype(np.float64)
        tolerance = 1e-3 * expected64.std() + np.spacing(np.abs(expected).max())
        assert np.sqrt(np.mean(np.square(actual - expected64))) <= tolerance
