import torch

from t2sfast.ops import Packing


def test_indices_match_lengths() -> None:
    packing = Packing([2, 1, 3])
    assert (len(packing), packing.total, packing.min_length, packing.max_length) == (3, 6, 1, 3)
    assert packing.cu_seqlens.tolist() == packing.offsets.tolist() == [0, 2, 3, 6]
    assert packing.last_indices.tolist() == [1, 2, 5]
    assert packing.sequence_ids.tolist() == [0, 0, 1, 2, 2, 2]
    assert packing.position_ids.tolist() == [0, 1, 0, 0, 1, 2]
    assert packing.scale_lengths(2).device_lengths.tolist() == [4, 2, 6]


def test_concatenate_sequences_interleaves_both_tensors() -> None:
    x, y = torch.tensor([[1.0], [2], [3]]), torch.tensor([[7.0], [8], [9]])
    packing, output, y_indices = Packing([2, 1]).concatenate_sequences(x, Packing([1, 2]), y)
    assert packing.lengths.tolist() == [3, 3]
    assert output.flatten().tolist() == [1, 2, 7, 3, 8, 9]
    assert y_indices.tolist() == [2, 4, 5]


def test_reductions_match_known_values() -> None:
    packing, x = Packing([2, 1]), torch.tensor([[1.0], [2], [5]])
    assert packing.mean_pool(x).flatten().tolist() == [1.5, 5]
    assert packing.scatter_add(torch.tensor([2, 0, 2]), x).flatten().tolist() == [2, 0, 6]
