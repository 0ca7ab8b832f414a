"""Randomly initialized models whose output depends on every layer, for comparing backends and devices."""

import numpy as np
import torch

from t2sfast.models.t2s.config import T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.tokenization.number_roles import Role


@torch.no_grad()
def create_random_model(config: T2SConfig) -> T2S:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = T2S(config, WordEmbedding.load(BUNDLED_DIRECTORY) if config.encoder else None)
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.05)
    if config.encoder:  # make the discrete roles and control variables independent of rounding errors
        model.encoder.tagger.head[1].bias[Role.VALUE] = 30
        model.encoder.control_head.weight.zero_()
    return model


def compute_max_relative_error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """Return the maximum over all series of the RMS error divided by the standard deviation. NaN propagates."""
    pairs = zip(actual, expected, strict=True)
    return float(np.max([np.sqrt(np.mean(np.square(a - b))) / np.std(b) for a, b in pairs]))
