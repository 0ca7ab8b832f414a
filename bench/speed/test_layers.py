"""The smaller ops of the generation pipeline against their PyTorch or NumPy references."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from t2sfast import ops
from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.constants import CONTROL_CLASS_COUNTS, UNIFORM_COUNT
from t2sfast.models.t2s.control_signals import build_control_signals
from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.gated_skip import apply_gated_skip


def build_op_calls(model, row_count):
    """Bind all arguments of each op, except `backend`, for `row_count` series of 96 points."""
    layout = PackedLayout(model.config.grid, [96] * row_count)
    noise_keys = 0, np.arange(row_count), np.zeros(row_count, int)
    token_count, latent_count = layout.tokens.total, layout.padded_latents.total
    indices = SequenceUnfold(layout.frames).indices
    linear, convolution = nn.Linear(192, 192), nn.Linear(96, 32)
    logits, uniform_noise = torch.randn(row_count, sum(CONTROL_CLASS_COUNTS)), torch.rand(row_count, UNIFORM_COUNT)
    sample_controls = partial(model.control_sampler, logits, torch.zeros(row_count, 3), uniform_noise, layout)
    return {
        "norm and linear": partial(
            fused_linear, torch.randn(token_count, 192), *linear.parameters(), norm=nn.LayerNorm(192)
        ),
        "convolution": partial(
            fused_linear, torch.randn(latent_count, 32), *convolution.parameters(), index=indices, activation="relu"
        ),
        "gated skip": partial(
            apply_gated_skip,
            torch.randn(token_count, 20),
            torch.randn(latent_count, 4),
            torch.randn(latent_count, 32),
            2,
        ),
        "normal": partial(ops.sample_normal, *noise_keys, layout.padded_latents.scale_lengths(4)),
        "control variables": sample_controls,
        "control signals": partial(
            build_control_signals, layout, sample_controls(), torch.zeros(latent_count, 4), None
        ),
    }


@pytest.mark.parametrize("row_count", [1, 400])
@pytest.mark.parametrize(
    "name", ["norm and linear", "convolution", "gated skip", "normal", "control variables", "control signals"]
)
@torch.inference_mode()
def test_op(comparison, bundled, name, row_count):
    op = build_op_calls(bundled.model, row_count)[name]
    comparison(partial(op, backend="native"), {"reference": partial(op, backend="torch")}, rounds=3)
