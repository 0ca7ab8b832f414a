"""Export a model to ONNX. The destination is replaced only after the export matches a reference implementation."""

import hashlib
from typing import Any

import numpy as np
import torch

try:
    from t2sfast.deploy.export import graph_transforms, spec_networks, table, tracing
except ModuleNotFoundError as error:
    raise ImportError(f"export needs {error.name}: install t2sfast with its `onnx` or `onnx-gpu` extra") from error

from t2sfast.deploy.export.wrappers import GeneratorWrapper, build_generator_signature
from t2sfast.deploy.generator import OnnxGenerator
from t2sfast.deploy.serialization import (
    EXPORT_HASH_KEY,
    FLOW_FILE,
    GENERATOR_KIND,
    HAS_PARSER_KEY,
    HAS_TABLE_KEY,
    MODEL_FILE,
    ONNX_FORMAT,
    VOCABULARY_FILE,
)
from t2sfast.deploy.session import CPU_PROVIDER
from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.request import get_default_sampler
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, TextureKind
from t2sfast.synthesis.model import TorchTableModel
from t2sfast.tokenization.parser_tokens import pack_tokens, tokenize_caption
from t2sfast.utils.model_directory import PathLike

# The allowed L2 error, as a fraction of the norm of the centered series plus a fraction of the norm of the series.
CENTERED_TOLERANCE, ROUNDING_TOLERANCE = 1e-3, 1e-6
TEST_CAPTIONS = ["rises from 0.004 to 0.009", "three spikes, and a low of 4,000,000,000 at point 20", "a slow wave"]


def export_generator(
    model: T2S, reference: BaseGenerator, table_model: TorchTableModel | None, directory: PathLike
) -> None:
    """`model` is on the CPU, and `reference` runs it in fp32. `table_model` is the result of `fit_df`, if any."""
    ONNX_FORMAT.check_destination(directory)  # fail before the slow tracing
    traced = tracing.trace_module(GeneratorWrapper(model), build_generator_signature(model.config))
    has_parser = model.config.encoder is not None
    networks_digest = spec_networks.compute_spec_networks_digest() if has_parser else b""
    export_hash = hashlib.sha256(traced.SerializeToString() + networks_digest).hexdigest()
    config = {EXPORT_HASH_KEY: export_hash, HAS_PARSER_KEY: has_parser, "model": model.config.to_dict()}
    with ONNX_FORMAT.write(directory, GENERATOR_KIND, config | {HAS_TABLE_KEY: table_model is not None}) as path:
        unrolled = graph_transforms.build_unrolled_model(traced, get_default_sampler(model.config)[1])
        graph_transforms.save_optimized_model(unrolled, path / MODEL_FILE, export_hash)
        graph_transforms.save_optimized_model(graph_transforms.build_loop_model(traced), path / FLOW_FILE, export_hash)
        if model.config.encoder:
            (path / VOCABULARY_FILE).write_text("\n".join(model.word_embedding.entries) + "\n", "utf-8")
            spec_networks.write_spec_networks(path, export_hash)
        if table_model:
            actual, expected = table.write_table_model(table_model, path, export_hash)
            check_outputs([actual], [expected])
        exported = OnnxGenerator(path, CPU_PROVIDER, torch.get_num_threads())
        check_outputs(_generate_test_series(exported), _generate_test_series(reference))


def _generate_test_series(generator: BaseGenerator) -> list[np.ndarray]:
    """Return outputs of every graph. This removes the parser from `generator`, so that the DiT draws every caption."""
    config, loop_options = generator.config, dict[str, Any](steps=1, guidance=2.0, solver="midpoint", seed=1)
    lengths = [2, *(min(max_length - 1, 2100) for max_length, _ in config.grid.patches)]
    if not config.encoder:
        vectors = np.random.default_rng(0).normal(0, 0.1, (2, config.dit.condition_dim))
        series = generator.generate_from_embeddings(vectors, lengths, None, config.steps, config.guidance, seed=0)
        return series + generator.generate_from_embeddings(vectors[:1], 30, **loop_options)
    captions = [TEST_CAPTIONS[row % len(TEST_CAPTIONS)] for row in range(len(lengths))]
    known = np.append(20 + np.sin(np.arange(20)), np.full(10, np.nan)) if config.dit.use_token_conditioning else None
    pipeline: Any = generator._pipeline
    networks, pipeline.spec_networks = pipeline.spec_networks, None
    tokens = pack_tokens([tokenize_caption(caption, networks.tokenizer) for caption in TEST_CAPTIONS])
    noise = np.random.default_rng(0).standard_normal((len(TextureKind), BLOCK_LENGTH), np.float32)
    series = [networks.compute_logits(*tokens), networks.denoise(np.arange(len(noise)), noise)]
    series += generator.generate(captions, lengths, seed=0)
    return series + generator.generate(TEST_CAPTIONS[1:], 30, 2, known=known, **loop_options)


def check_outputs(actual_outputs: list[np.ndarray], expected_outputs: list[np.ndarray]) -> None:
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        expected = expected.astype(np.float64)
        error, centered_norm, norm = map(np.linalg.norm, (actual - expected, expected - expected.mean(), expected))
        if not error <= CENTERED_TOLERANCE * centered_norm + ROUNDING_TOLERANCE * norm:
            raise RuntimeError(f"the export differs from PyTorch by a relative error of {error / norm:.2g}; not saved")
