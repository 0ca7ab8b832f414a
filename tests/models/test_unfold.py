import pytest
import torch

from t2sfast.models.layers.unfold import SequenceUnfold
from t2sfast.ops.packing import Packing


@pytest.mark.parametrize(("radius", "zero_padding"), [(1, False), (2, True)])
@torch.no_grad()
def test_native_indices_match_reference(radius, zero_padding):
    unfold = SequenceUnfold(Packing([1, 7, 2, 30]), radius, zero_padding)
    assert torch.equal(unfold.native_indices, unfold.indices)


@pytest.mark.parametrize(
    ("zero_padding", "expected"),
    [(False, [[1, 1, 1], [2, 2, 3], [2, 3, 3]]), (True, [[0, 1, 0], [0, 2, 3], [2, 3, 0]])],
)
def test_unfold_pads_each_sequence_separately(zero_padding, expected):
    assert SequenceUnfold(Packing([1, 2]), 1, zero_padding)(torch.tensor([[1.0], [2.0], [3.0]])).tolist() == expected
