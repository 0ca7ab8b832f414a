"""Argument validation and error messages of the transforms."""

import numpy as np
import pytest
import torch

from t2sfast import ops
from tests.support.transforms import SMALL_CASES, TransformCase, create_packed_case


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (TransformCase("delay_embed", ()), r"\(\.\.\., time\)"),
        (TransformCase("delay_embed", (3, 0)), "nonzero sizes"),
        (TransformCase("delay_embed", (9,), (0,)), "delay must be at least 1"),
        (TransformCase("delay_embed", (9,), (5, 4)), "must not exceed dim"),
        (TransformCase("delay_embed", (126,), (3, 32, 32)), "length=126 exceeds the capacity of 125 points"),
        (TransformCase("delay_unembed", (32,), (9,)), "dim, columns"),
        (TransformCase("delay_unembed", (32, 32), (126,)), "length=126 exceeds the capacity of 125 points"),
        (TransformCase("stft", (32,)), "more than n_fft / 2 = 32 points"),
        (TransformCase("stft", (99,), (63,)), "must be even"),
        (TransformCase("stft", (99,), (8, 9)), "must not exceed n_fft"),
        (TransformCase("istft", (3, 33, 7), (96,)), "2, bins, frames"),
        (TransformCase("istft", (2, 33, 7), (96, 64)), "hop=64 must be less than n_fft=64"),
        (TransformCase("istft", (2, 33, 7), (129,)), "length=129 exceeds the 128 points"),
        (TransformCase("resample", (9,), (0,)), "length must be at least 1"),
        (TransformCase("resample_packed", (4, 2), ([5], [5])), r"\(5, channels\)"),
        (create_packed_case([2, 2], [4], 1), "2 sequences"),
        (create_packed_case([0, 2], [3, 2], 1), "at least one point"),
        (create_packed_case([2, 2], [5, -1], 1), "at least one point"),
        (TransformCase("decompose", (9,), ((5, 24),)), "odd windows"),
        (TransformCase("decompose", (9,), ((),)), "one or more"),
        (TransformCase("decompose", (9,), ((-3,),)), "at least 1"),
    ],
    ids=str,
)
def test_rejects_invalid_sizes(case: TransformCase, message: str) -> None:
    with pytest.raises(ValueError, match=f"{case.op}: .*{message}"):
        case.build_function()(case.create_input())


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case.op)
def test_rejects_invalid_dtype_and_backend(case: TransformCase) -> None:
    for dtype in (torch.int64, torch.complex64):
        with pytest.raises(TypeError, match="floating-point"):
            case.build_function()(case.create_input(dtype=dtype))
    with pytest.raises(ValueError, match="unknown backend 'jax'"):
        case.build_function(backend="jax")(case.create_input())


def test_accepts_numpy_integers_and_rejects_invalid_types() -> None:
    assert ops.resample(torch.ones(3), np.int64(5)).shape == (5,)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="must be an integer"):
        ops.resample(torch.ones(3), 4.5)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="expected a tensor"):
        ops.resample(np.ones(3), 4)  # type: ignore[arg-type]


def test_rejects_packings_on_another_device() -> None:
    with pytest.raises(ValueError, match="must be on the device of x"):
        create_packed_case([3], [4], 2).build_function("meta")(torch.ones(3, 2))


def test_registered_ops_validate_sizes() -> None:
    x, offsets = torch.ones(4, 9), torch.tensor([0, 5])
    with pytest.raises(ValueError, match="ending in"):
        torch.ops.t2sfast.resample(x, False, 10, 3)
    with pytest.raises(ValueError, match="size arguments are inconsistent"):
        torch.ops.t2sfast.delay_embed(x, False, 9, 0, 4, 4, False)
    with pytest.raises(ValueError, match="offsets must be non-decreasing"):
        torch.ops.t2sfast.resample_packed(x, False, offsets, offsets, 4, 5, 9)
