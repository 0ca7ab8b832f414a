"""The tensor operations before and after the sampler, for packed batches and for the padded batches of ONNX export."""

from typing import NamedTuple

import torch
from torch import Tensor

from t2sfast.models.t2s.batch_layout import BatchLayout
from t2sfast.models.t2s.constants import UNIFORM_COUNT
from t2sfast.models.t2s.control_signals import build_control_signals
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.normalization import Normalization
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops import Runtime, SequenceBatch
from t2sfast.ops.conditioning import denormalize


class CaptionBatch(NamedTuple):
    """The unique captions of a batch. Each is encoded once, for any number of samples."""

    tokens: TokenBatch
    layout: BatchLayout  # one row per caption
    indices: Tensor | None  # (series,): the caption index of each series; None if that is the identity
    use_scale_prior: bool | Tensor  # whether a fine-tuned model maps a caption without values to its data's range


class InpaintingTensors(NamedTuple):
    context_ranges: Tensor  # (captions, 2) float64
    known_values: Tensor  # (frames, STRIDE) float64, not normalized
    periodicity: Tensor  # (series, 3)


class Conditioning(NamedTuple):
    inputs: list[Tensor]  # the conditioning arguments of `sample_latents`
    normalization: Normalization | None
    offset_and_gain: tuple[Tensor, ...] | None = None  # per series: a sample of the scale prior, and whether it applies


def encode_prompt(
    model: T2S,
    prompt: CaptionBatch | Tensor,
    layout: BatchLayout,
    runtime: Runtime,
    uniform_noise: Tensor | None = None,
    inpainting: InpaintingTensors | None = None,
) -> Conditioning:
    """`prompt` is captions, or embeddings (series, condition_dim). Token conditioning requires `uniform_noise`."""
    if not isinstance(prompt, CaptionBatch) or uniform_noise is None:
        return _encode_pooled_prompt(model, prompt, runtime)
    tokens, caption_layout, indices, use_scale_prior = prompt
    context_ranges, known_values, history_periodicity = inpainting or (None, None, None)
    word_vectors = model.word_embedding(tokens.ids, runtime.backend)
    roles = model.encoder.predict_roles(word_vectors, tokens, caption_layout, runtime)
    if model.config.bounds:
        roles = model.scale_prior.filter_roles(roles, word_vectors, tokens, _build_bounds_tensor(model, layout.device))
    pooled_embedding, token_embeddings, control_logits, parsed_numbers, position_mask, normalization = model.encoder(
        word_vectors, tokens, roles, caption_layout, context_ranges, runtime
    )
    scale_logits = None
    if model.config.bounds and use_scale_prior is not False:
        features = model.scale_prior.compute_features(
            word_vectors, tokens, pooled_embedding, caption_layout.span_lengths
        )
        scale_logits = model.scale_prior.component_head(features)
    if indices is not None:  # expand from one row per caption to one row per series
        scale_logits, context_ranges = (None if x is None else x[indices] for x in (scale_logits, context_ranges))
        pooled_embedding, control_logits, parsed_numbers = (
            x[indices] for x in (pooled_embedding, control_logits, parsed_numbers)
        )
        normalization = Normalization(*(x[indices] for x in normalization))
        token_embeddings = _gather_sequences(token_embeddings, caption_layout.tokens, layout.tokens, indices)
        position_mask = _gather_sequences(position_mask, caption_layout.padded_latents, layout.padded_latents, indices)

    if known_values is not None:
        series_ids = layout.frames.sequence_ids[:, None]
        known_values = ((known_values - normalization.center[series_ids]) / normalization.scale[series_ids]).float()
    controls = model.control_sampler(
        control_logits, parsed_numbers, uniform_noise, layout, history_periodicity, runtime.backend
    )
    control_signals = build_control_signals(layout, controls, position_mask, known_values, runtime.backend)
    inputs = [pooled_embedding, token_embeddings, control_signals]
    if scale_logits is None:
        return Conditioning(inputs, normalization)

    prior_mask = ~normalization.has_explicit_scale & use_scale_prior
    if context_ranges is not None:
        prior_mask = prior_mask & context_ranges[:, 0].isnan()
    offset, gain = model.scale_prior(scale_logits, uniform_noise[:, UNIFORM_COUNT:])
    low, high = _build_bounds_tensor(model, layout.device)
    normalization = normalization._replace(
        center=low.where(prior_mask, normalization.center), scale=(high - low).where(prior_mask, normalization.scale)
    )
    return Conditioning(inputs, normalization, (offset, gain, prior_mask))


def denormalize_series(
    series: Tensor, layout: BatchLayout, conditioning: Conditioning, exact_level: bool | Tensor, backend: str
) -> tuple[Tensor, Tensor | None]:
    """Return the decoded `series`, (frames, STRIDE), in the captions' units, and `BatchOutput.scaling`.

    The level is left for the caller to add in float64 if `exact_level` is set or float32 cannot resolve the variation.
    """
    _, normalization, offset_and_gain = conditioning
    if normalization is None:
        return series, None
    if offset_and_gain is not None:
        offset, gain, prior_mask = (x[layout.frames.sequence_ids[:, None]] for x in offset_and_gain)
        series = torch.addcmul(offset, gain, series).clamp(0, 1).where(prior_mask, series)  # keeps counts non-negative
    return denormalize(series, layout.frames, *normalization[:3], exact_level, backend)


def _encode_pooled_prompt(model: T2S, prompt: CaptionBatch | Tensor, runtime: Runtime) -> Conditioning:
    """Condition the paper's denoiser, which takes one embedding per series and generates min-max scaled data."""
    if isinstance(prompt, CaptionBatch):
        tokens, layout, indices, _ = prompt
        word_vectors, bounds = model.word_embedding(tokens.ids), _build_bounds_tensor(model, layout.device)
        embeddings = model.pooled_encoder(word_vectors, tokens, layout, bounds, runtime)
        prompt = embeddings if indices is None else embeddings[indices]
    if not model.config.bounds:
        return Conditioning([prompt], None)
    low, high = _build_bounds_tensor(model, prompt.device)
    zeros = prompt.new_zeros(prompt.shape[0], dtype=torch.float64)
    return Conditioning([prompt], Normalization(zeros + low, zeros + (high - low), zeros == 0, zeros))


def _gather_sequences(x: Tensor, source: SequenceBatch, target: SequenceBatch, indices: Tensor) -> Tensor:
    return x.index_select(0, source.offsets[indices][target.sequence_ids] + target.position_ids)


def _build_bounds_tensor(model: T2S, device: torch.device) -> Tensor:
    """Return `config.bounds` as a float64 tensor, because an exported graph may round a Python float to float32."""
    bounds = model.config.bounds or (0.0, 1.0)
    if device.type != "cpu":  # a CUDA graph can capture a fill kernel, but not a copy from the host
        return torch.cat([torch.full((1,), x, dtype=torch.float64, device=device) for x in bounds])
    return torch.tensor(bounds, dtype=torch.float64)
