"""The attention and MLP sublayers against dense eager PyTorch."""

from collections.abc import Callable
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.speed.baselines import BASELINE_PRECISIONS
from t2sfast.ops import Runtime
from t2sfast.ops.modulation import EPS
from t2sfast.ops.runtime import DTYPES
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

SHAPES = {  # batch size, tokens per sequence, width, heads, hidden
    "bundled-1x12": (1, 12, 192, 6, 384),
    "bundled-64x12": (64, 12, 192, 6, 384),
    "bundled-1024x12": (1024, 12, 192, 6, 384),
    "bundled-256x40": (256, 40, 192, 6, 384),
    "bundled-1x800": (1, 800, 192, 6, 384),
    "tagger-512x15": (512, 15, 96, 3, 192),
    "paper-1x480": (1, 480, 128, 4, 256),
    "paper-16x480": (16, 480, 128, 4, 256),
}
PRECISIONS = sorted({"fp32", "int16", "int8", Runtime.resolve(torch.device("cpu")).precision})


def build_dense_baseline(case: SublayerCase, precision: str) -> Callable[[], Tensor]:
    """Standard DiT code. The lengths are equal, so there is no padding, and all tensors are cast in advance."""
    x, modulation, w1, b1, w2, b2 = (tensor.to(DTYPES[precision]) for tensor in case.tensors)
    x = x.unflatten(0, (len(case.packing), -1))

    def run_sublayer() -> Tensor:
        shift, scale, gate = modulation.chunk(3, 1)
        h = F.linear(torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=EPS), 1 + scale), w1, b1)
        if case.kind == "attention":
            q, k, v = h.unflatten(2, (3, case.heads, -1)).permute(2, 0, 3, 1, 4)
            h = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        else:
            h = F.gelu(h, approximate="tanh")
        return torch.addcmul(x, gate, F.linear(h, w2, b2))

    return run_sublayer


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", SUBLAYER_KINDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_sublayer(comparison: Callable[..., object], shape: str, kind: str, precision: str) -> None:
    batch_size, length, width, heads, hidden = SHAPES[shape]
    case = SublayerCase.create_random(kind, [length] * batch_size, width, heads, hidden)
    flops = batch_size * length * width * (8 * width + 4 * length if kind == "attention" else 4 * hidden)
    baselines = {f"eager {name}": build_dense_baseline(case, name) for name in BASELINE_PRECISIONS}
    with torch.inference_mode():
        torch.testing.assert_close(case.run(), baselines["eager fp32"]().flatten(0, 1), rtol=1e-4, atol=1e-4)
        comparison(partial(case.run, "native", precision), baselines, flops, precision)
