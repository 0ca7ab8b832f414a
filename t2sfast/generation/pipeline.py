"""Run a request on PyTorch in packed batches: encode the prompt, sample latents, decode and denormalize."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from t2sfast.diffusion.official_ddpm import sample_official_ddpm
from t2sfast.diffusion.sampler import sample_latents
from t2sfast.generation.batching import gather_outputs, split_into_batches
from t2sfast.generation.conditioning import CaptionBatch, InpaintingTensors, denormalize_series, encode_prompt
from t2sfast.generation.cuda_graphs import GraphCache
from t2sfast.generation.request import BatchOutput, GenerationRequest, GenerationResult
from t2sfast.generation.spec_networks import TorchSpecNetworks
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import STRIDE, GridConfig
from t2sfast.models.t2s.constants import SCALE_PRIOR_UNIFORM_COUNT, UNIFORM_COUNT
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.normalization import compute_normalization
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops import Packing, Runtime
from t2sfast.ops.noise import sample_latent_noise, sample_uniform
from t2sfast.ops.weight_cache import WeightCacheTracker, create_weight_cache
from t2sfast.tokenization.tokenizer import Tokenizer, Tokens

# A CPU batch is small enough to stay in the cache, and a GPU batch is large enough to saturate the device.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 8192, 2**19
UNFUSED_GPU_BATCH_TOKENS = 2**16  # the PyTorch back end materializes every activation


class TorchPipeline:
    """`mixed_precision` runs the distilled sampler in int8. `weights_frozen` asserts that the weights cannot change."""

    def __init__(
        self, model: T2S, runtime: Runtime, device: torch.device, mixed_precision: bool, weights_frozen: bool
    ) -> None:
        self.model, self.config, self.runtime, self.device = model, model.config, runtime, device
        self.mixed_precision, self.weights_frozen = mixed_precision, weights_frozen
        gpu_batch_tokens = UNFUSED_GPU_BATCH_TOKENS if runtime.backend == "torch" else GPU_BATCH_TOKENS
        self.max_batch_tokens = gpu_batch_tokens if device.type == "cuda" else CPU_BATCH_TOKENS
        self.graph_cache = GraphCache(64)
        self.spec_networks = TorchSpecNetworks(device, runtime)
        self.use_cuda_graphs = device.type == "cuda" and runtime.backend == "triton"

    def run(self, request: GenerationRequest, progress: bool = False) -> GenerationResult:
        batches = split_into_batches(request, self.config.grid, self.max_batch_tokens)
        with self._enter_inference_mode():
            return gather_outputs(request, (self._run_batch(request, *batch) for batch in batches), progress)

    def _run_batch(self, request: GenerationRequest, rows: np.ndarray, samples: np.ndarray) -> BatchOutput:
        context, layout_key, inputs = self._prepare_batch(request, rows, samples)
        # Each step of the official DDPM sampler uploads its noise keys, which a CUDA graph cannot replay.
        if self.use_cuda_graphs and not self.config.dit.official_ddpm:
            sampler_key = request.denoiser, request.sampler_config, layout_key, self.weights_frozen
            series, scaling = self._run_cuda_graphs(context, sampler_key, inputs)
        else:
            series, scaling = generate_batch(context, *inputs)
        points, offsets = series.cpu().numpy().ravel(), context.layout.frames.cu_seqlens * STRIDE
        return BatchOutput(rows, samples, points, offsets, None if scaling is None else scaling.cpu().numpy())

    def _prepare_batch(
        self, request: GenerationRequest, rows: np.ndarray, samples: np.ndarray
    ) -> tuple["BatchContext", bytes, "BatchInputs"]:
        """Return the arguments of `generate_batch`, and between them the key of the layout."""
        layout, layout_key = self._get_layout(request, rows)
        captions, inputs = self._prepare_inputs(request, rows, samples, layout)
        runtime = self._build_runtime(request.denoiser)
        arguments = getattr(self.model, request.denoiser), layout, request.sampler_config
        sampler: Callable[..., Tensor] = partial(sample_latents, *arguments, runtime.low_precision_runtime or runtime)
        if self.config.dit.official_ddpm:
            noise_keys = request.seed, request.get_noise_rows(rows), samples
            sampler = partial(sample_official_ddpm, *arguments, runtime, noise_keys)
        sample_series = partial(_sample_and_decode, sampler, self.model, layout, runtime.backend)
        return BatchContext(self.model, sample_series, layout, runtime, captions), layout_key, inputs

    def _get_layout(self, request: GenerationRequest, rows: np.ndarray) -> tuple[PackedLayout, bytes]:
        key = np.concatenate([request.lengths[rows, None], request.get_spans(rows)], 1, dtype=np.int64).tobytes()
        stream = (threading.get_ident(), torch.cuda.current_stream(self.device)) if self.device.type == "cuda" else None
        return _get_cached_layout(self.config.grid, key, self.device, stream), key

    def _prepare_inputs(
        self, request: GenerationRequest, rows: np.ndarray, samples: np.ndarray, layout: PackedLayout
    ) -> tuple["CaptionMetadata | None", "BatchInputs"]:
        backend, noise_keys = self.runtime.backend, (request.seed, request.get_noise_rows(rows), samples)
        if request.noise is None:
            noise = sample_latent_noise(*noise_keys, layout.padded_latents, self.config.vae.channels, backend)
        else:
            noise = self._to_device(request.noise[rows].reshape(layout.padded_latents.total, -1))
        if not isinstance(request.source, Tokens):
            return None, BatchInputs(noise, self._to_device(request.source[rows]))
        unique_rows, caption_layout, caption_indices = rows, layout, None
        if request.samples > 1 and not (is_first := np.diff(rows, prepend=-1) != 0).all():
            unique_rows, caption_indices = rows[is_first], self._to_device(is_first.cumsum() - 1)
            caption_layout = self._get_layout(request, unique_rows)[0]
        tokens, uniform_noise, inpainting = TokenBatch.from_tokens(request.source[unique_rows], self.device), None, []
        if self.config.dit.use_token_conditioning:
            uniform_count = UNIFORM_COUNT + SCALE_PRIOR_UNIFORM_COUNT
            uniform_noise = sample_uniform(*noise_keys, uniform_count, backend).to(self.device, non_blocking=True)
        if contexts := request.inpainting:
            inpainting = [
                self._to_device(np.array([contexts[row].context_range for row in unique_rows])),
                self._to_device(layout.pack_series([contexts[row].known for row in rows])),
                self._to_device(np.array([contexts[row].periodicity for row in rows], np.float32)),
            ]
        return (
            CaptionMetadata(cast(Packing, tokens.packing), tokens.has_numbers, caption_layout, not request.unit_scale),
            BatchInputs(
                noise, tokens.ids, tokens.numbers, tokens.is_number, caption_indices, uniform_noise, *inpainting
            ),
        )

    def _build_runtime(self, denoiser: str) -> Runtime:
        """Return the runtime for one batch. Triton casts the weights in every batch unless `weights_frozen`."""
        backend = self.runtime.backend
        if self.weights_frozen:
            cache = self._weight_cache
        else:
            cache = self._weight_cache_tracker.get_valid_cache() if backend == "native" else None
        int8_runtime = Runtime(backend, "int8", cache) if self.mixed_precision and denoiser == "distilled" else None
        return Runtime(backend, self.runtime.precision, cache, int8_runtime)

    def _run_cuda_graphs(self, context: "BatchContext", sampler_key: Hashable, inputs: "BatchInputs") -> Any:
        """Run `generate_batch` through the graph cache.

        A graph retains its function, so no function that is captured here may refer to `self` or to the cache. That
        reference cycle would keep the GPU memory of a deleted pipeline allocated.
        """
        model, sample_series, _, _, captions = context
        if not self.weights_frozen:
            self.graph_cache.invalidate_if_changed(model.parameters())
        # New caption lengths are common, so until the entire batch has a graph, the sampler uses a separate one.
        sampler_graph = partial(self.graph_cache.run, sampler_key, sample_series)
        eager = partial(generate_batch, context._replace(sample_series=sampler_graph)) if captions else None
        batch_key = sampler_key, captions and captions.key
        return self.graph_cache.run(batch_key, partial(generate_batch, context), *inputs, eager=eager)

    def compute_explicit_scale_mask(self, request: GenerationRequest) -> np.ndarray:
        """Return `run(request).has_explicit_scale`, running only the number tagger."""
        assert isinstance(request.source, Tokens)
        mask = np.zeros(len(request.lengths), bool)
        with self._enter_inference_mode():
            for rows, _ in split_into_batches(request, self.config.grid, self.max_batch_tokens):
                tokens = TokenBatch.from_tokens(request.source[rows], self.device)
                layout, runtime = self._get_layout(request, rows)[0], self._build_runtime(request.denoiser)
                word_vectors = self.model.word_embedding(tokens.ids, runtime.backend)
                roles = self.model.encoder.predict_roles(word_vectors, tokens, layout, runtime)
                mask[rows] = (
                    compute_normalization(tokens.numbers, roles, tokens.packing, None).has_explicit_scale.cpu().numpy()
                )
        return mask

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.word_embedding.tokenizer

    @cached_property
    def _weight_cache(self) -> object:
        return create_weight_cache(self.runtime.backend)

    @cached_property
    def _weight_cache_tracker(self) -> WeightCacheTracker:
        return WeightCacheTracker()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_weight_cache")}

    @contextmanager
    def _enter_inference_mode(self) -> Iterator[None]:
        device_type = self.device.type
        with (
            torch.inference_mode(),
            torch.autocast(device_type, enabled=False) if torch.is_autocast_enabled(device_type) else nullcontext(),
        ):
            yield

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def generate_batch(context: "BatchContext", *inputs: Any) -> tuple[Tensor, Tensor | None]:
    """Return the series, (frames, STRIDE), and `BatchOutput.scaling` for the tensors of a `BatchInputs`.

    `context` determines every kernel launch, so a CUDA graph can replay this function on other `inputs`.
    """
    model, sample_series, layout, runtime, captions = context
    noise, prompt, numbers, is_number, caption_indices, uniform_noise, *known = inputs
    if captions is not None:
        tokens = TokenBatch(captions.packing, captions.has_numbers, prompt, numbers, is_number)
        prompt = CaptionBatch(tokens, captions.layout, caption_indices, captions.use_scale_prior)
    inpainting = None if known[0] is None else InpaintingTensors(*known)

    conditioning = encode_prompt(model, prompt, layout, runtime, uniform_noise, inpainting)
    series = sample_series(noise, *conditioning.inputs)
    return denormalize_series(series, layout, conditioning, inpainting is not None, runtime.backend)


def _sample_and_decode(
    sampler: Callable[..., Tensor], model: T2S, layout: PackedLayout, backend: str, *tensors: Tensor
) -> Tensor:
    return model.vae.decode(sampler(*tensors), layout, backend)


class BatchInputs(NamedTuple):
    """The tensors of a batch, as the flat tuple that `GraphCache.run` takes."""

    noise: Tensor
    source: Tensor  # token ids, or embeddings
    numbers: Tensor | None = None
    is_number: Tensor | None = None
    caption_indices: Tensor | None = None
    uniform_noise: Tensor | None = None
    context_ranges: Tensor | None = None  # this field and the next two are those of `InpaintingTensors`
    known_values: Tensor | None = None
    periodicity: Tensor | None = None


class CaptionMetadata(NamedTuple):
    packing: Packing
    has_numbers: bool
    layout: PackedLayout  # one row per caption
    use_scale_prior: bool

    @property
    def key(self) -> Hashable:
        return self.packing.lengths.tobytes(), self.has_numbers, self.layout.row_table.tobytes(), self.use_scale_prior


class BatchContext(NamedTuple):
    model: T2S
    sample_series: Callable[..., Tensor]  # from the noise and `Conditioning.inputs` to normalized series
    layout: PackedLayout
    runtime: Runtime
    captions: CaptionMetadata | None  # None for a batch of embeddings


@lru_cache(maxsize=8)
def _get_cached_layout(grid: GridConfig, layout_key: bytes, device: torch.device, stream_key: Hashable) -> PackedLayout:
    """A layout creates its tensors lazily, so on a GPU `stream_key` gives each thread and stream a separate one."""
    table = np.frombuffer(layout_key, np.int64).reshape(-1, 3)
    return PackedLayout(grid, table[:, 0], table[:, 1:], device)
