"""Accuracy of the native AdaLN sublayers against a float64 reference."""

from dataclasses import replace

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from t2sfast.ops import Packing
from t2sfast.ops.runtime import PRECISIONS
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

pytestmark = [
    pytest.mark.usefixtures("isa", "threads"),
    pytest.mark.parametrize("precision", [name for name in PRECISIONS["native"] if name != "int8"]),
    pytest.mark.parametrize("kind", SUBLAYER_KINDS),
]

SHAPES = {  # lengths, width, heads, hidden
    "bundled": ([5, 40, 12, 16, 33, 7, 24, 9] * 4, 192, 6, 384),
    "short sequence": ([12], 192, 6, 384),
    "long sequence": ([800], 192, 6, 384),
    "tagger": ([9, 3, 27], 96, 3, 192),
    "paper": ([480, 480], 128, 4, 256),
    "unaligned": ([1, 97, 2, 193, 31], 35, 5, 53),
    "wide": ([17, 20], 402, 2, 1031),
    "head_dim 1": ([3, 18], 7, 7, 1),
    "empty sequences": ([0, 0, 6, 0, 250, 0], 20, 2, 33),
}


def assert_accurate(case: SublayerCase, precision: str, ulps: float = 1) -> None:
    """The mean and maximum errors are at most twice PyTorch's, plus `ulps`. int16 is compared with PyTorch's fp16."""
    exact = case.to_float64().run("torch")
    actual = (case.run("native", precision) - exact).abs()
    baseline = (case.run("torch", "fp16" if precision == "int16" else precision) - exact).abs()
    min_tolerance = ulps * torch.finfo(torch.float32).eps
    assert actual.mean() <= 2 * baseline.mean() + min_tolerance * exact.abs().mean()
    assert actual.max() <= 2 * baseline.max() + 4 * min_tolerance * exact.abs().max()


@pytest.mark.parametrize("shape", SHAPES)
def test_matches_float64(kind: str, precision: str, shape: str) -> None:
    assert_accurate(SublayerCase.create_random(kind, *SHAPES[shape]), precision)


@settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
@given(
    lengths=st.lists(st.integers(0, 40) | st.integers(90, 210), min_size=1, max_size=6).filter(any),
    heads=st.integers(1, 4),
    head_dim=st.integers(3, 35),
    hidden=st.integers(1, 150),
)
def test_random_shapes_match_float64(
    kind: str, precision: str, lengths: list[int], heads: int, head_dim: int, hidden: int
) -> None:
    # With few values, PyTorch's error can be small by chance, so `ulps` matches the precision of the operands.
    ulps = {"fp32": 2, "bf16": 2**14, "int16": 2**11}[precision]
    assert_accurate(SublayerCase.create_random(kind, lengths, heads * head_dim, heads, hidden), precision, ulps)


def test_accuracy_with_large_scores_and_activations(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [200, 11], 64, 2, 128)
    x, modulation, weight = case.tensors[:3]
    assert_accurate(case.replace_tensors(x, modulation, weight * 30), precision)


def test_accuracy_with_offset_and_constant_tokens(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [30, 7], 44, 2)
    x = case.tensors[0] + 1000
    x[3], x[4] = 0, 2
    assert_accurate(case.replace_tensors(x), precision)


def test_accuracy_with_zero_and_one_hot_weight_rows(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [130, 7], 44, 2)
    for weight in case.tensors[2::2]:
        weight[1:4] = 0
        weight[2, 5], weight[3, 6] = 3, -3
    assert_accurate(case, precision)


def test_broadcast_modulation_equals_repeated_modulation(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [5, 9, 20])
    x, modulation = case.tensors[:2]
    broadcast_output = case.replace_tensors(x, modulation[1:2]).run("native", precision)
    assert torch.equal(broadcast_output, case.replace_tensors(x, modulation[[1, 1, 1]]).run("native", precision))
    assert torch.equal(
        broadcast_output, case.replace_tensors(x, modulation[1:2].expand(3, -1, -1)).run("native", precision)
    )


def test_strided_inputs_equal_contiguous_inputs(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [5, 9, 20])
    expected = case.run("native", precision)
    x, modulation = case.tensors[:2]
    sliced = torch.cat([modulation * 0, modulation], 1)[:, 3:]
    assert torch.equal(case.replace_tensors(x, sliced).run("native", precision), expected)
    strided = (torch.stack([tensor, tensor * 0], -1)[..., 0] for tensor in case.tensors)
    assert torch.equal(case.replace_tensors(*strided).run("native", precision), expected)


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_empty_input_returns_empty_output(kind: str, precision: str, lengths: list[int]) -> None:
    case = SublayerCase.create_random(kind, lengths)
    assert case.run("native", precision).shape == case.run("torch").shape == (0, 24)


def test_output_is_bitwise_independent_of_other_sequences(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [7, 13, 1, 101, 33, 211, 5], 42, 2, 75)
    x, modulation = case.tensors[:2]
    for row, length in enumerate(case.packing.lengths):
        mask = case.packing.sequence_ids == row
        isolated_case = replace(case, packing=Packing([length])).replace_tensors(x[mask], modulation[row : row + 1])
        batched_output = case.replace_tensors(x.where(mask[:, None], torch.nan)).run("native", precision)
        assert torch.equal(batched_output[mask], isolated_case.run("native", precision))
        assert batched_output[~mask].isnan().all()
