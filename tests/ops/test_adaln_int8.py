"""The AdaLN sublayers in int8, which uses 16-bit accumulators."""

from dataclasses import replace

import pytest
import torch

from t2sfast.ops import Packing
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

pytestmark = pytest.mark.usefixtures("isa", "threads")


def compute_relative_errors(case):
    """The error of each token's update, relative to the norm of that update."""
    exact = case.to_float64().run("torch")
    return (case.run("native", "int8") - exact).norm(dim=1) / (exact - case.tensors[0]).norm(dim=1)


@pytest.mark.parametrize("kind", SUBLAYER_KINDS)
@pytest.mark.parametrize(
    "shape", [([5, 40, 12, 130], 192, 6, 384), ([12], 192, 6, 384), ([1, 97, 2, 0, 31], 35, 5, 53), ([9], 402, 2, 1031)]
)
def test_matches_float64(kind, shape):
    errors = compute_relative_errors(SublayerCase.create_random(kind, *shape))
    # Rounding operands with a magnitude of about 26 to integers adds a 1.6% error in each of the two layers.
    assert errors.mean() < 0.025 and errors.max() < 0.05


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("nonzero_count", [1, 2, 3, 4, 64, 131])
def test_accumulator_does_not_overflow_for_tokens_parallel_to_weights(nonzero_count, sign):
    case, direction = SublayerCase.create_random("mlp", [3], 131, 1, 1), (torch.arange(131) < nonzero_count).float()
    modulation = torch.stack([sign * direction, -torch.ones(131), torch.ones(131)])[None]
    layers = direction[None] / nonzero_count, torch.tensor([4.0]), torch.ones(131, 1), torch.zeros(131)
    assert compute_relative_errors(case.replace_tensors(case.tensors[0], modulation, *layers)).max() < 0.01


@pytest.mark.parametrize("kind", SUBLAYER_KINDS)
def test_output_is_bitwise_independent_of_other_sequences(kind):
    case = SublayerCase.create_random(kind, [7, 13, 140], 42, 2, 75)
    (x, modulation), mask = case.tensors[:2], case.packing.sequence_ids == 1
    batched_output = case.replace_tensors(x.where(mask[:, None], torch.nan)).run("native", "int8")
    isolated_case = replace(case, packing=Packing([13])).replace_tensors(x[mask], modulation[1:2])
    assert torch.equal(batched_output[mask], isolated_case.run("native", "int8"))


@pytest.mark.parametrize("column", [0, 2, 70])
def test_nan_weight_propagates_to_output(column):
    case = SublayerCase.create_random("mlp", [3], 140, 1, 9)
    case.tensors[2][4, column] = torch.nan
    assert case.run("native", "int8").isnan().all()
