"""Run an exported generator. The host tokenizes, samples noise and batches rows, and the graph computes the series."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from t2sfast.captions.analysis.phase import NO_PERIODICITY
from t2sfast.deploy.serialization import (
    EXPORT_HASH_KEY,
    FLOW_FILE,
    GENERATOR_KIND,
    HAS_PARSER_KEY,
    HAS_TABLE_KEY,
    MODEL_FILE,
    ONNX_FORMAT,
    PARSER_VOCABULARY_FILE,
    VOCABULARY_FILE,
)
from t2sfast.deploy.session import OnnxSession, ProviderConfig, Providers
from t2sfast.deploy.spec_networks import OnnxSpecNetworks
from t2sfast.diffusion.solvers import SamplerConfig, integrate_ode
from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.batching import gather_outputs, split_into_batches
from t2sfast.generation.parsing import SpecNetworks
from t2sfast.generation.request import BatchOutput, GenerationRequest, GenerationResult, get_default_sampler
from t2sfast.models.t2s.config import T2SConfig
from t2sfast.models.t2s.constants import SCALE_PRIOR_UNIFORM_COUNT, UNIFORM_COUNT
from t2sfast.tokenization.tokenizer import Tokenizer, Tokens
from t2sfast.utils import philox
from t2sfast.utils.model_directory import PathLike

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 4096, 2**17  # including padding


class OnnxGenerator(BaseGenerator):
    """Runs the output of `Generator.export_onnx`, with the same generation methods and seeds. It is thread-safe.

    Args:
        folder: The export directory.
        providers: An ONNX Runtime execution provider's name, or a list of names and (name, options) pairs.
            Default: CUDA if `onnxruntime-gpu` is installed, and otherwise the CPU. CUDA's default `device_id` is
            `LOCAL_RANK` under torchrun, and otherwise 0.
        threads: The number of threads per call. Default: one per core.
    """

    def __init__(self, folder: PathLike, providers: Providers = None, threads: int | None = None) -> None:
        directory, provider_config = Path(folder).expanduser().absolute(), ProviderConfig(providers, threads)
        self._arguments = directory, providers, threads
        with ONNX_FORMAT.read(directory, GENERATOR_KIND) as config:
            self._pipeline = OnnxPipeline(directory, config, provider_config)
            if config.get(HAS_TABLE_KEY):
                from t2sfast.deploy.table import OnnxTableModel  # imports pandas

                self._table_model = OnnxTableModel(directory, config[EXPORT_HASH_KEY], provider_config)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


class OnnxPipeline:
    def __init__(self, directory: Path, export_config: dict[str, Any], provider_config: ProviderConfig) -> None:
        self.directory, self.config = directory, T2SConfig.from_dict(export_config["model"])
        self.export_hash, self.provider_config = export_config[EXPORT_HASH_KEY], provider_config
        self.default_session = OnnxSession(directory / MODEL_FILE, self.export_hash, provider_config)
        self.spec_networks: SpecNetworks | None = None
        if self.config.encoder:
            words = (directory / VOCABULARY_FILE).read_text("utf-8")
            self.tokenizer = Tokenizer(words.split())
            if export_config.get(HAS_PARSER_KEY):
                parser_words = (directory / PARSER_VOCABULARY_FILE).read_text("utf-8")
                tokenizer = self.tokenizer if parser_words == words else Tokenizer(parser_words.split())
                self.spec_networks = OnnxSpecNetworks(directory, self.export_hash, provider_config, tokenizer)

    @cached_property
    def flow_session(self) -> OnnxSession:
        return OnnxSession(self.directory / FLOW_FILE, self.export_hash, self.provider_config)

    def run(self, request: GenerationRequest, progress: bool = False) -> GenerationResult:
        max_tokens = GPU_BATCH_TOKENS if self.provider_config.uses_cuda else CPU_BATCH_TOKENS
        batches = split_into_batches(request, self.config.grid, max_tokens, padded=True)
        return gather_outputs(request, (self._run_batch(request, *batch) for batch in batches), progress)

    def compute_explicit_scale_mask(self, request: GenerationRequest) -> np.ndarray:
        return self.run(request).has_explicit_scale

    def _run_batch(self, request: GenerationRequest, rows: np.ndarray, samples: np.ndarray) -> BatchOutput:
        inputs = self._prepare_inputs(request, rows, samples)
        if (request.denoiser, request.sampler_config) == get_default_sampler(self.config):
            outputs = self.default_session(inputs)
        else:
            outputs = self.flow_session(inputs | build_loop_inputs(request.sampler_config))
        series, scaling = outputs["series"], None
        if "level" in outputs:  # without its level, `series` is exact in the float32 buffer of `gather_outputs`
            series = series - outputs["level"][:, None]
            scaling = np.stack([outputs["level"], outputs["scale"], outputs["stated"]])
        return BatchOutput(rows, samples, series.ravel(), np.arange(len(rows) + 1) * series.shape[1], scaling)

    def _prepare_inputs(
        self, request: GenerationRequest, rows: np.ndarray, samples: np.ndarray
    ) -> dict[str, np.ndarray]:
        config, noise_keys = self.config, (request.seed, request.get_noise_rows(rows), samples)
        sizes = config.grid.compute_sizes(request.lengths[rows])
        shape = len(rows), sizes.token_count.max() // config.grid.bands, sizes.patch_size[0], config.vae.channels
        noise_counts = np.full(len(rows), shape[1] * shape[2] * shape[3])
        noise = philox.sample_normal(*noise_keys, noise_counts) if request.noise is None else request.noise[rows]
        inputs = {"noise": noise.reshape(shape)}
        if not isinstance(request.source, Tokens):
            return inputs | {"embeddings": request.source[rows], "lengths": request.lengths[rows]}
        is_first = np.diff(rows, prepend=-1) != 0
        unique_rows = rows[is_first]
        tokens = request.source[unique_rows]
        inputs |= {
            "tokens": _pad_sequences(tokens.ids, tokens.lengths, -1),
            "numbers": _pad_sequences(tokens.numbers, tokens.lengths, 0),
            "lengths": request.lengths[unique_rows],
            "rows": is_first.cumsum() - 1,
        }
        if config.dit.use_token_conditioning:
            inputs["draws"] = philox.sample_uniform(*noise_keys, UNIFORM_COUNT + SCALE_PRIOR_UNIFORM_COUNT)
            inputs |= {"spans": request.get_spans(unique_rows), **_build_inpainting_inputs(request, unique_rows)}
            if config.bounds:
                inputs["data_units"] = np.array([not request.unit_scale])
        return inputs


def build_loop_inputs(sampler_config: SamplerConfig) -> dict[str, np.ndarray]:
    """Return a solver's steps as inputs of the loop graph. A step that does not restart reuses the previous origin."""
    step_times: list[tuple[float, ...]] = []
    restarts = []

    def record_step(origin: int, state: int, *times: float) -> int:
        step_times.append(times)
        restarts.append(origin == state)
        return len(step_times)

    integrate_ode(record_step, 0, sampler_config)
    return {
        "guidance": np.array([sampler_config.guidance], np.float32),
        "move_times": np.array(step_times, np.float32),
        "move_restarts": np.array(restarts),
    }


def _build_inpainting_inputs(request: GenerationRequest, rows: np.ndarray) -> dict[str, np.ndarray]:
    if not request.inpainting:
        nans = np.full((len(rows), 2), np.nan)
        return {"known": nans, "anchors": nans, "rhythms": np.full((len(rows), 3), NO_PERIODICITY, np.float32)}
    contexts = [request.inpainting[row] for row in rows]
    return {
        "known": _pad_sequences(np.concatenate([context.known for context in contexts]), request.lengths[rows], np.nan),
        "anchors": np.array([context.context_range for context in contexts]),
        "rhythms": np.array([context.periodicity for context in contexts], np.float32),
    }


def _pad_sequences(values: np.ndarray, lengths: np.ndarray, fill_value: float) -> np.ndarray:
    out = np.full((len(lengths), lengths.max()), fill_value, values.dtype)
    is_valid = np.arange(out.shape[1]) < lengths[:, None]
    out[is_valid] = values
    return out
