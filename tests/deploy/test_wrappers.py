from dataclasses import replace

import numpy as np
import pytest
import torch

from t2sfast import Generator
from t2sfast.deploy.export.wrappers import GeneratorWrapper, build_generator_signature
from t2sfast.deploy.generator import OnnxPipeline
from t2sfast.deploy.session import ProviderConfig
from t2sfast.diffusion.solvers import integrate_ode
from t2sfast.generation.request import get_default_sampler
from tests.support.tiny_models import (
    CAPTIONS,
    TINY_COMPACT_CONFIG,
    TINY_DIT_CONFIG,
    TINY_ENCODER_CONFIG,
    TINY_PAPER_CONFIG,
    assert_series_close,
    create_perturbed_model,
)

CONFIGS = {
    "no bounds": replace(TINY_COMPACT_CONFIG, distilled_steps=0, bounds=None),
    "ddpm and mlp": replace(
        TINY_COMPACT_CONFIG, distilled_steps=0, dit=replace(TINY_DIT_CONFIG, ddpm=True, attention=False)
    ),
    "pooled encoder": replace(
        TINY_PAPER_CONFIG,
        encoder=TINY_ENCODER_CONFIG,
        bounds=(-3.0, 8.0),
        dit=replace(TINY_PAPER_CONFIG.dit, ddpm=True),
    ),
    "embeddings": TINY_PAPER_CONFIG,
}


class EagerOnnxPipeline(OnnxPipeline):
    """Passes the ONNX inputs to `GeneratorWrapper` in eager mode, which avoids the slow tracing."""

    def __init__(self, model):
        self.config, self.provider_config, self.wrapper = model.config, ProviderConfig(None, 1), GeneratorWrapper(model)
        self.default_session, self.spec_networks = self.run_wrapper, None
        if model.config.encoder:
            self.tokenizer = model.word_embedding.tokenizer

    @torch.no_grad()
    def run_wrapper(self, arrays):
        sampler_config = get_default_sampler(self.config)[1]
        inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
        inputs["guidance"] = torch.tensor([sampler_config.guidance])

        def run_step(origin, z, *times):
            step_inputs = inputs | {"origin": origin, "state": z, "latent": z, "times": torch.tensor(times)}
            assert step_inputs.keys() == build_generator_signature(self.config).keys()
            return self.wrapper(step_inputs)

        z = integrate_ode(lambda *arguments: run_step(*arguments)["guided"], inputs["noise"], sampler_config)
        return {name: value.numpy() for name, value in run_step(z, z, 0.0, 0.0, 0.0).items()}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_padded_wrapper_matches_packed_pipeline(config):
    model, lengths = create_perturbed_model(config), [2, 30, 47, 96, 100, 700]
    padded, packed = generators = Generator(model, "cpu", "fp32"), Generator(model, "cpu", "fp32")
    padded._pipeline = EagerOnnxPipeline(model)
    packed._pipeline.spec_networks = None  # so that the DiT draws every caption, as in `padded`
    if config.encoder:
        assert_series_close(*(generator.generate(CAPTIONS, lengths, 2, seed=0) for generator in generators))
        assert np.array_equal(padded.states_values(CAPTIONS, 50), packed.states_values(CAPTIONS, 50))
    else:
        embeddings = np.random.default_rng(0).normal(size=(6, 16))
        noise = np.random.default_rng(1).normal(size=(6, 64, 30))
        assert_series_close(
            *(generator.generate_from_embeddings(embeddings, lengths, noise, steps=2) for generator in generators)
        )
