"""Create untrained models, and copy trained ones into another configuration."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from t2sfast.models.t2s.config import COMPACT_CONFIG, PAPER_CONFIG, EncoderConfig, T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model
from t2sfast.utils.validation import resolve_seed

CONFIGS = {"compact": COMPACT_CONFIG, "paper": replace(PAPER_CONFIG, encoder=EncoderConfig())}
CHOICES = {"config": tuple(CONFIGS), "process": ("flow", "ddpm"), "denoiser": ("transformer", "mlp")}


@contextmanager
def fork_seeded_rng(seed: int) -> Iterator[None]:
    """Seed the global CPU generator, which module constructors use, and restore its state on exit."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(seed)
        yield


def create_model(config: str, process: str, denoiser: str, seed: int) -> T2S:
    """The model reuses the bundled word vectors and number tagger, for which a user's pairs contain no labels."""
    for (name, choices), value in zip(CHOICES.items(), (config, process, denoiser), strict=True):
        if value not in choices:
            raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    dit_config = replace(CONFIGS[config].dit, ddpm=process == "ddpm", attention=denoiser == "transformer")
    bundled_model = load_model(BUNDLED_DIRECTORY)
    with fork_seeded_rng(resolve_seed(seed)):
        model = T2S(replace(CONFIGS[config], dit=dit_config), bundled_model.word_embedding)
    if dit_config.use_token_conditioning:
        model.encoder.tagger = bundled_model.encoder.tagger
    return model


def is_untrained(model: T2S) -> bool:
    return not any(parameter.any() for parameter in model.flow.unembed.parameters())


def copy_model(model: T2S, config: T2SConfig) -> T2S:
    """If `config` has a distilled denoiser and `model` does not, it is initialized from `model.flow`."""
    with fork_seeded_rng(0):
        copy = T2S(config, model.word_embedding if config.encoder else None)
        copy.load_state_dict(model.state_dict(), strict=False)
        if config.distilled_steps and not model.config.distilled_steps:
            copy.distilled.load_state_dict(model.flow.state_dict())
        return copy.to(next(model.parameters()).device)
