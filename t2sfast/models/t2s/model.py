"""The container of all networks of one text-to-series model."""

from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from t2sfast.models.t2s.caption_encoder import CaptionEncoder
from t2sfast.models.t2s.config import T2SConfig
from t2sfast.models.t2s.control_signals import ControlSampler
from t2sfast.models.t2s.dit import DiT
from t2sfast.models.t2s.lavae import LAVAE
from t2sfast.models.t2s.pooled_encoder import PooledEncoder
from t2sfast.models.t2s.scale_prior import ScalePrior
from t2sfast.models.t2s.word_embedding import WordEmbedding


class T2S(nn.Module):
    def __init__(self, config: T2SConfig, word_embedding: WordEmbedding | None = None) -> None:
        super().__init__()
        self.config = config
        self.vae = LAVAE(config.vae)
        self.flow = DiT(config.dit, config.grid, config.vae.channels)
        if config.distilled_steps:
            self.distilled = DiT(config.dit, config.grid, config.vae.channels)
        if config.encoder and word_embedding is not None:
            self.word_embedding = word_embedding
            if not config.dit.use_token_conditioning:
                self.pooled_encoder = PooledEncoder(config.encoder, config.dit.condition_dim)
                return
            self.encoder = CaptionEncoder(config.encoder, config.dit.condition_dim, config.dit.width)
            self.control_sampler = ControlSampler()
            if config.bounds:
                self.scale_prior = ScalePrior(config.encoder.word_dim, config.dit.condition_dim)


class SkipInitialization(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def build_empty_model(config: T2SConfig, word_embedding: WordEmbedding | None = None) -> T2S:
    """Build a model with uninitialized weights, without advancing the global random number generator."""
    with SkipInitialization(), torch.inference_mode(False):
        return T2S(config, word_embedding)
