"""Modules that expose each model as one function of padded tensors, for tracing."""

from typing import Any

import torch
from torch import Tensor, nn

from t2sfast.deploy.export.tracing import Signature
from t2sfast.diffusion.sampler import build_step_function
from t2sfast.generation.conditioning import (
    CaptionBatch,
    Conditioning,
    InpaintingTensors,
    denormalize_series,
    encode_prompt,
)
from t2sfast.generation.request import get_default_sampler
from t2sfast.models.t2s.batch_layout import PaddedLayout
from t2sfast.models.t2s.config import STRIDE, T2SConfig
from t2sfast.models.t2s.constants import SCALE_PRIOR_UNIFORM_COUNT, UNIFORM_COUNT
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops.padded import PaddedBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.ops.torch_compat import check_symbolic
from t2sfast.tokenization.tokenizer import is_number

RUNTIME = Runtime("torch", "fp32")


class GeneratorWrapper(nn.Module):
    """docs/onnx.md specifies the inputs and outputs, except those that represent the sampler's loop.

    Tracing is slow, so each denoiser takes only one step, from `origin` at `state` and `times`, and the decoder reads
    `latent`. `graph_transforms` then repeats the step.
    """

    def __init__(self, model: T2S) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        model, shape = self.model, inputs["noise"].shape
        conditioning, layout, exact_level = self._encode_inputs(inputs)
        origin, state, latent = (inputs[name].flatten(0, 2) for name in ("origin", "state", "latent"))
        default_denoiser, sampler_config = get_default_sampler(model.config)
        denoisers: dict[str, tuple[Any, Any]] = {"guided": (model.flow, inputs["guidance"])}
        if sampler_config.guidance == 1:
            denoisers["unguided"] = getattr(model, default_denoiser), 1
        outputs = {}
        for name, (dit, guidance) in denoisers.items():
            take_step = build_step_function(dit, layout, guidance, RUNTIME, *conditioning.inputs)
            outputs[name] = take_step(origin, state, *inputs["times"].split(1)).view(shape)

        frames = model.vae.decode(latent, layout, "torch")
        frames, scaling = denormalize_series(frames, layout, conditioning, exact_level, "torch")
        series = frames.view(shape[0], -1).double()
        if scaling is not None:
            series = series + scaling[0, :, None]
            outputs |= {"level": scaling[0], "scale": scaling[1], "stated": scaling[2] != 0}
        # If the shape of `noise` is invalid for any series, the entire output is NaN.
        grid = layout.latent_grid
        is_shape_valid = (layout.patch_sizes == shape[2]) & (grid.device_lengths <= grid.max_length)
        valid_mask = torch.arange(series.shape[1]) < (layout.series_lengths * is_shape_valid.long().min())[:, None]
        return {"series": series.where(valid_mask, torch.nan), **outputs}

    def _encode_inputs(self, inputs: dict[str, Tensor]) -> tuple[Conditioning, PaddedLayout, bool | Tensor]:
        model, grid, lengths = self.model, self.model.config.grid, inputs["lengths"]
        spans = inputs["spans"] if "spans" in inputs else torch.stack([0 * lengths, lengths], 1)
        _, patch_count, patch_size, _ = inputs["noise"].shape
        frame_count: Any = patch_count * patch_size
        if grid.fixed_length:  # the shape of `noise` does not depend on `lengths`
            frame_count = (lengths.max() // STRIDE + 2).item()
            check_symbolic(frame_count >= 2)
        caption_layout = PaddedLayout(grid, lengths, spans, patch_count, patch_size, frame_count)
        if "embeddings" in inputs:
            return encode_prompt(model, inputs["embeddings"], caption_layout, RUNTIME), caption_layout, False
        rows = inputs["rows"]
        layout = PaddedLayout(grid, lengths[rows], spans[rows], patch_count, patch_size, frame_count)
        padded_ids = inputs["tokens"]  # (captions, max_length), with -1 for padding
        packing, ids = PaddedBatch((padded_ids >= 0).sum(1), padded_ids.shape[1]), padded_ids.clamp(min=0).flatten()
        number_mask = is_number(ids)
        tokens = TokenBatch(packing, True, ids, inputs["numbers"].flatten().where(number_mask, 0), number_mask)
        captions = CaptionBatch(tokens, caption_layout, rows, inputs.get("data_units", True))
        if not model.config.dit.use_token_conditioning:
            return encode_prompt(model, captions, layout, RUNTIME), layout, False
        point_indices = torch.arange(frame_count * STRIDE).clamp(max=inputs["known"].shape[1] - 1)
        known_values = inputs["known"].index_select(1, point_indices)[rows].view(-1, STRIDE)
        inpainting = InpaintingTensors(inputs["anchors"], known_values, inputs["rhythms"][rows])
        conditioning = encode_prompt(model, captions, layout, RUNTIME, inputs["draws"], inpainting)
        return conditioning, layout, ~inputs["anchors"][rows, 0].isnan()


def build_generator_signature(config: T2SConfig) -> Signature:
    grid, row_axis = config.grid, "captions" if config.encoder else "series"
    patch_size = grid.patches[-1][1]
    latent_axes = (
        "series",
        grid.fixed_length // patch_size if grid.fixed_length else "steps",
        "patch" if len(grid.patches) > 1 else patch_size,
        config.vae.channels,
    )
    signature: Signature = {"embeddings": (torch.float32, row_axis, config.dit.condition_dim)}
    if config.encoder:
        signature = {"tokens": (torch.int64, row_axis, "words"), "numbers": (torch.float64, row_axis, "words")}
    signature["lengths"] = torch.int64, row_axis
    if config.dit.use_token_conditioning:
        signature |= {
            "spans": (torch.int64, row_axis, 2),
            "known": (torch.float64, row_axis, "known_points"),
            "anchors": (torch.float64, row_axis, 2),
            "rhythms": (torch.float32, row_axis, 3),
        }
        signature |= {"data_units": (torch.bool, 1)} if config.bounds else {}
    signature |= {"rows": (torch.int64, "series")} if config.encoder else {}
    if config.dit.use_token_conditioning:
        signature["draws"] = torch.float32, "series", UNIFORM_COUNT + SCALE_PRIOR_UNIFORM_COUNT
    signature |= dict.fromkeys(("noise", "origin", "state", "latent"), (torch.float32, *latent_axes))
    return signature | {"times": (torch.float32, 3), "guidance": (torch.float32, 1)}
