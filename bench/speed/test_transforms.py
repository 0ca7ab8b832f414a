"""The transforms against their PyTorch equivalents, and against a copy that moves as many bytes.

A size is the total number of points. Every call allocates its result, and on a GPU synchronizes with the device.
Set T2SFAST_BENCH_COMPILE=1 to add `torch.compile` baselines, which take several minutes to compile.
"""

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.gpu.harness import wrap_with_synchronize
from t2sfast import ops
from tests.ops.conftest import device  # noqa: F401

Function = Callable[[Tensor], Tensor]
BenchmarkCase = tuple[Tensor, Function, dict[str, Function]]  # the input, the op, and its PyTorch baselines

SHAPES = {
    "short": (1, 96),
    "64k-in-96s": (683, 96),
    "64k": (16, 4096),
    "16m-in-96s": (174763, 96),
    "16m": (256, 65536),
}


def build_delay_embed_case(x: Tensor) -> BenchmarkCase:
    padding = (0, (32 - x.shape[1]) % 3)
    point_indices = torch.arange(x.shape[1] + padding[1], device=x.device).unfold(0, 32, 3).T.flatten()
    baselines: dict[str, Function] = {
        "unfold": lambda x: F.pad(x, padding).unfold(1, 32, 3).mT.contiguous(),
        "im2col": lambda x: F.unfold(F.pad(x, padding)[:, None, None], (1, 32), stride=(1, 3)),
        "index": lambda x: F.pad(x, padding).index_select(1, point_indices).view(len(x), 32, -1),
    }
    return x, ops.delay_embed, baselines


def build_delay_unembed_case(x: Tensor) -> BenchmarkCase:
    image, length = ops.delay_embed(x), x.shape[1]
    padded_length = 3 * image.shape[2] + 29

    def apply_col2im(image: Tensor) -> Tensor:
        return F.fold(image, (1, padded_length), (1, 32), stride=(1, 3))[:, 0, 0, :length]

    def apply_unfold_backward(image: Tensor) -> Tensor:
        return torch.ops.aten.unfold_backward(image.mT, (len(image), padded_length), 1, 32, 3)[:, :length]

    overlap_counts = apply_col2im(torch.ones_like(image[:1]))
    baselines: dict[str, Function] = {
        "col2im": lambda image: apply_col2im(image) / overlap_counts,
        "unfold_backward": lambda image: apply_unfold_backward(image) / overlap_counts,
    }
    return image, partial(ops.delay_unembed, length=length), baselines


def build_stft_case(x: Tensor) -> BenchmarkCase:
    """The baseline returns a view, so its time includes no conversion to the memory layout of `ops.stft`."""
    window = torch.hann_window(64, device=x.device)

    def run_torch_stft(x: Tensor) -> Tensor:
        return torch.view_as_real(torch.stft(x, 64, 16, window=window, return_complex=True)).movedim(-1, 1)

    return x, ops.stft, {"torch.stft": run_torch_stft}


def build_istft_case(x: Tensor) -> BenchmarkCase:
    window, length = torch.hann_window(64, device=x.device), x.shape[1]
    spectrogram = torch.stft(x, 64, 16, window=window, return_complex=True)
    baselines: dict[str, Function] = {
        "torch.istft": lambda _: torch.istft(spectrogram, 64, 16, window=window, length=length)
    }
    return ops.stft(x), partial(ops.istft, length=length), baselines


def build_resample_case(x: Tensor, ratio: float) -> BenchmarkCase:
    length = int(ratio * x.shape[1])
    interpolate = partial(F.interpolate, mode="linear", align_corners=True)
    baselines: dict[str, Function] = {
        "interpolate": lambda x: interpolate(x[:, None], length)[:, 0],
        "interpolate channels": lambda x: interpolate(x[None], length)[0],
    }
    return x, partial(ops.resample, length=length), baselines


def build_resample_packed_case(x: Tensor, channels: int) -> BenchmarkCase:
    """Build sequences of varying lengths, like the autoencoder's frames, with about as many elements as `x`."""
    mean_length = max(x.shape[1] // channels, 24)
    batch_size = max(x.numel() // (mean_length * channels), 1)
    lengths = np.random.default_rng(0).integers(mean_length // 2, 3 * mean_length // 2 + 1, batch_size)
    source, target = ops.Packing(lengths, x.device), ops.Packing([5 * mean_length // 4] * batch_size, x.device)
    op = partial(ops.resample_packed, source=source, target=target)
    return torch.randn(source.total, channels).to(x), op, {"gather and lerp": partial(op, backend="torch")}


def build_decompose_case(x: Tensor) -> BenchmarkCase:
    def decompose_with(average: Callable[[Tensor, int], Tensor], x: Tensor) -> Tensor:
        levels = [x[:, None]]
        for window in (5, 25, 51):
            levels.append(average(F.pad(levels[-1], (window // 2, window // 2), "replicate"), window))
        return torch.cat([*(a - b for a, b in pairwise(levels)), levels[-1]], 1)

    def average_by_cumsum(x: Tensor, window: int) -> Tensor:
        sums = F.pad(x.cumsum(-1), (1, 0))
        return (sums[..., window:] - sums[..., :-window]) / window

    box_filters = {window: x.new_full((1, 1, window), 1 / window) for window in (5, 25, 51)}
    baselines: dict[str, Function] = {
        "avg_pool1d": partial(ops.decompose, backend="torch"),
        "cumsum": partial(decompose_with, average_by_cumsum),
        "conv1d": partial(decompose_with, lambda x, window: F.conv1d(x, box_filters[window])),
    }
    return x, ops.decompose, baselines


CASE_BUILDERS: dict[str, Callable[[Tensor], BenchmarkCase]] = {
    "delay_embed": build_delay_embed_case,
    "delay_unembed": build_delay_unembed_case,
    "stft": build_stft_case,
    "istft": build_istft_case,
    "resample_up": partial(build_resample_case, ratio=4 / 3),
    "resample_down": partial(build_resample_case, ratio=0.3),
    "resample_packed_4": partial(build_resample_packed_case, channels=4),
    "resample_packed_64": partial(build_resample_packed_case, channels=64),
    "decompose": build_decompose_case,
}


def bind_input(function: Function, x: Tensor) -> Callable[[], object]:
    return wrap_with_synchronize(partial(function, x)) if x.is_cuda else partial(function, x)


@pytest.mark.parametrize("size", SHAPES)
@pytest.mark.parametrize("name", CASE_BUILDERS)
def test_transform(comparison: Callable[..., object], name: str, size: str, device: str) -> None:  # noqa: F811
    with torch.inference_mode():
        x, op, baselines = CASE_BUILDERS[name](torch.randn(SHAPES[size], device=device))
        output = op(x)
        for baseline in baselines.values():
            # The tolerance is large because PyTorch's float32 positions lose precision in a long series.
            assert (baseline(x)[-3:] - output[-3:]).abs().max() < 0.1
        if os.environ.get("T2SFAST_BENCH_COMPILE"):
            torch.compiler.reset()
            baselines |= {
                f"compiled {key}": torch.compile(baseline, dynamic=False) for key, baseline in baselines.items()
            }
        copy_source = x.new_ones((x.numel() + output.numel()) // 2)
        del output
        baseline_calls = {key: bind_input(baseline, x) for key, baseline in baselines.items()}
        comparison(bind_input(op, x), baseline_calls, rounds=5, copy=bind_input(torch.clone, copy_source))
