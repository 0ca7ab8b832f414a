"""Values and gradients of the transforms against float64, on every instruction set and on CUDA."""

import math
import random
from collections.abc import Callable

import pytest
import torch
import torch.nn.functional as F

from t2sfast import ops
from tests.support.transforms import TransformCase, assert_accurate, create_noise, create_packed_case

pytestmark = pytest.mark.usefixtures("threads")

CASES = [
    TransformCase("delay_embed", (4, 7, 125)),
    TransformCase("delay_embed", (300, 96), (3, 32, 32)),
    TransformCase("delay_embed", (2, 9001), (3, 32)),
    TransformCase("delay_embed", (3, 5), (3, 32)),
    TransformCase("delay_embed", (1,), (1, 1)),
    TransformCase("delay_embed", (2, 7001), (70, 71)),
    TransformCase("delay_unembed", (300, 32, 32), (96,)),
    TransformCase("delay_unembed", (2, 31, 3001), (9029, 3)),
    TransformCase("delay_unembed", (3, 32, 1), (5,)),
    TransformCase("delay_unembed", (2, 71, 100), (7001, 70)),
    TransformCase("stft", (40, 7, 96)),
    TransformCase("stft", (2, 20011)),
    TransformCase("stft", (2, 8192 + 5)),
    TransformCase("stft", (33,)),
    TransformCase("stft", (3, 3), (4, 1)),
    TransformCase("stft", (3, 127), (64, 64)),
    TransformCase("stft", (2, 20001), (1024, 255)),
    TransformCase("istft", (40, 7, 2, 33, 7), (96,)),
    TransformCase("istft", (2, 2, 33, 1251), (20011,)),
    TransformCase("istft", (2, 2, 33, 600), (5,)),
    TransformCase("istft", (2, 33, 1), (20,)),
    TransformCase("istft", (3, 2, 3, 4), (3, 1)),
    TransformCase("istft", (2, 2, 513, 79), (20001, 255)),
    TransformCase("resample", (700, 96), (128,)),
    TransformCase("resample", (700, 96), (30,)),
    TransformCase("resample", (2, 30011), (70001,)),
    TransformCase("resample", (2, 70001), (1033,)),
    TransformCase("resample", (37, 9), (2049,)),
    TransformCase("resample", (600, 3), (2000,)),  # large enough for huge pages
    TransformCase("resample", (3, 1), (9,)),
    TransformCase("resample", (3, 9), (1,)),
    TransformCase("resample", (3, 2), (2500,)),
    create_packed_case([24] * 300, [30] * 300, 64),
    create_packed_case([1, 1, 700, 5, 2, 33, 9000], [1, 6, 3, 1, 801, 33, 9001], 4),
    create_packed_case([3, 19], [8, 7], 1),
    create_packed_case([3, 19], [8, 7], 37),
    TransformCase("decompose", (40, 7, 96)),
    TransformCase("decompose", (2, 10241)),
    TransformCase("decompose", (3, 1)),
    TransformCase("decompose", (3, 2)),
    TransformCase("decompose", (3, 20)),
    TransformCase("decompose", (2, 9001), ((1, 1001, 13, 1029),)),
    TransformCase("decompose", (2, 50), ((3,) * 8,)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_aligned_and_unaligned_shapes_match_float64(case: TransformCase, kernel_device: str) -> None:
    assert_accurate(case, kernel_device)


@pytest.mark.parametrize("threads", [3], indirect=True)
@pytest.mark.parametrize("case", [case for case in CASES if math.prod(case.shape) > 10000], ids=str)
def test_output_is_independent_of_thread_count(case: TransformCase) -> None:
    function, x = case.build_function(), case.create_input().requires_grad_()
    grad, results = create_noise(function(x).shape), []
    for thread_count in (3, 1):
        torch.set_num_threads(thread_count)
        y = function(x)
        results.append((y, *torch.autograd.grad(y, x, grad)))
    assert all(map(torch.equal, *results))


def create_random_cases(randint: Callable[[int, int], int]) -> list[TransformCase]:
    row_count, length, dim, n_fft = randint(1, 5), randint(1, 300), randint(1, 40), 2 ** randint(2, 7)
    delay, hop, frames = randint(1, dim), randint(1, n_fft // 2), randint(1, 40)
    source, target = ([randint(1, 40) for _ in range(row_count)] for _ in range(2))
    return [
        TransformCase("delay_embed", (row_count, length), (delay, dim)),
        TransformCase("delay_unembed", (row_count, dim, frames), (randint(1, (frames - 1) * delay + dim), delay)),
        TransformCase("stft", (row_count, n_fft // 2 + length), (n_fft, randint(1, n_fft))),
        TransformCase("istft", (row_count, 2, n_fft // 2 + 1, frames), (randint(1, frames * hop - hop // 2), hop)),
        TransformCase("resample", (row_count, length), (randint(1, 300),)),
        create_packed_case(source, target, randint(1, 20)),
        TransformCase("decompose", (row_count, length), (tuple(2 * randint(0, 40) + 1 for _ in range(randint(1, 4))),)),
    ]


@pytest.mark.parametrize("seed", range(25))
def test_random_shapes_match_float64(seed: int, kernel_device: str) -> None:
    for case in create_random_cases(random.Random(seed).randint):
        assert_accurate(case, kernel_device)


@pytest.mark.parametrize("length", [33, 96, 125, 5003])
def test_inverse_reconstructs_input(length: int, kernel_device: str) -> None:
    x = create_noise((3, length)).to(kernel_device)
    for reconstruction in (
        ops.delay_unembed(ops.delay_embed(x), length),
        ops.istft(ops.stft(x), length),
        ops.istft(ops.stft(x, 32, 7), length, 7),
        ops.decompose(x).sum(-2),
    ):
        torch.testing.assert_close(reconstruction, x, rtol=0, atol=2e-6)
    assert torch.equal(ops.resample(ops.resample(x, 3 * length - 2), length), x)


def test_outputs_match_known_values(device: str) -> None:
    x = torch.arange(1.0, 7.0, device=device)
    assert ops.delay_embed(x, 2, 3).tolist() == [[1, 3, 5], [2, 4, 6], [3, 5, 0]]
    assert ops.delay_unembed(x.view(2, 3), 4, 1).tolist() == [1, 3, 4, 6]
    assert ops.resample(x[:3], 5).tolist() == [1, 1.5, 2, 2.5, 3]
    expected_bands = torch.tensor([[-1.0, 0, 1], [4, 6, 8]], device=device)
    torch.testing.assert_close(ops.decompose(3 * x[:3], (3,)), expected_bands)


def test_packed_sequences_match_interpolate(device: str) -> None:
    source, target = [5, 1, 40, 9], [11, 4, 13, 1]
    case = create_packed_case(source, target, 4)
    x = case.create_input(device, torch.float64)
    for source_sequence, target_sequence in zip(
        x.split(source), case.build_function(device)(x).split(target), strict=True
    ):
        torch.testing.assert_close(
            target_sequence,
            F.interpolate(source_sequence.T[None], len(target_sequence), mode="linear", align_corners=True)[0].T,
        )


def test_resampling_to_same_length_is_exact(kernel_device: str) -> None:
    case = create_packed_case([300, 4, 2], [300, 4, 5], 4)
    x = case.create_input(kernel_device)
    x[7], x[301] = torch.inf, -torch.inf
    assert torch.equal(case.build_function(kernel_device)(x)[:304], x[:304])
    assert torch.equal(ops.resample(x.T, len(x)), x.T)


@pytest.mark.parametrize(
    "case",
    [
        TransformCase("delay_unembed", (3, 32, 23), (96,)),
        TransformCase("istft", (3, 2, 33, 7), (96,)),
        TransformCase("resample", (3, 9), (20,)),
    ],
    ids=str,
)
def test_nan_does_not_propagate_across_rows(case: TransformCase, kernel_device: str) -> None:
    x = case.create_input(kernel_device)
    x[::2] = torch.nan
    assert torch.equal(case.build_function()(x)[1], case.build_function()(x[1]))


def test_nan_propagates_only_within_windows(kernel_device: str) -> None:
    x = create_noise((2, 500)).to(kernel_device)
    x[0, 200] = torch.nan
    for op in (ops.decompose, ops.delay_embed):
        assert torch.equal(op(x).isnan(), op(x, backend="torch").isnan())
    assert ops.stft(x).isnan().any(1).any(1).nonzero().tolist() == [[0, frame] for frame in range(11, 15)]
