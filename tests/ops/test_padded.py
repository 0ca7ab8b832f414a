"""The valid rows of a `PaddedBatch` must have the same results as the rows of a `Packing`."""

import pytest
import torch
from torch import Tensor

from t2sfast.ops import Packing, Runtime, adaln_stack, resample_packed
from t2sfast.ops.adaln_stack import adaln_joint
from t2sfast.ops.padded import PaddedBatch
from tests.support.sublayers import create_stack
from tests.support.transforms import create_noise

LENGTHS = [3, 7, 1]


def create_padded_batch(lengths: list[int]) -> PaddedBatch:
    return PaddedBatch(torch.tensor(lengths), max(lengths) + 1)


def pad_rows(x: Tensor, batch: PaddedBatch) -> Tensor:
    """The padding is nonzero, so that any dependence on it changes the result."""
    return (10 * create_noise((batch.total, x.shape[1]))).index_put((batch.valid_mask.flatten(),), x)


def unpad_rows(x: Tensor, batch: PaddedBatch) -> Tensor:
    return x[batch.valid_mask.flatten()]


def test_indices_match_packing() -> None:
    batch, packing = create_padded_batch(LENGTHS).scale_lengths(2), Packing(LENGTHS).scale_lengths(2)
    assert len(batch) == len(packing)
    assert torch.equal(unpad_rows(batch.sequence_ids, batch), packing.sequence_ids)
    assert torch.equal(unpad_rows(batch.position_ids, batch), packing.position_ids)
    assert batch.offsets.tolist() == [0, 16, 32, 48]
    assert batch.last_indices.tolist() == [5, 29, 33]


def test_reductions_ignore_padding() -> None:
    batch, packing, x = create_padded_batch(LENGTHS), Packing(LENGTHS), create_noise((11, 4))
    torch.testing.assert_close(batch.mean_pool(pad_rows(x, batch)), packing.mean_pool(x))
    actual = unpad_rows(batch.scatter_add(torch.tensor([8, 0, 8]), x[:3]), batch)
    assert torch.equal(actual, packing.scatter_add(torch.tensor([3, 0, 3]), x[:3]))


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_resampling_matches_packing(backend: str) -> None:
    source, target, x = create_padded_batch(LENGTHS), create_padded_batch([5, 2, 4]), create_noise((11, 4))
    actual = unpad_rows(resample_packed(pad_rows(x, source), source, target, backend), target)
    torch.testing.assert_close(actual, resample_packed(x, Packing(LENGTHS), Packing([5, 2, 4])))


@pytest.mark.parametrize("modulation_rows", [1, len(LENGTHS)])
@torch.no_grad()
def test_stack_matches_packing(modulation_rows: int) -> None:
    (x, modulation, packing, sublayers), batch = create_stack(LENGTHS)[1], create_padded_batch(LENGTHS)
    modulation = modulation[:modulation_rows]
    actual = unpad_rows(adaln_stack(pad_rows(x, batch), modulation, batch, sublayers, Runtime("native")), batch)
    torch.testing.assert_close(actual, adaln_stack(x, modulation, packing, sublayers, Runtime()), atol=1e-4, rtol=0)


@torch.no_grad()
def test_joint_stack_matches_packing() -> None:
    tokens, modulation, _, sublayers = create_stack([5, 8, 5])[1]
    (x, y), y_lengths = tokens.split([11, 7]), [2, 1, 4]
    expected = adaln_joint(x, y, modulation, (Packing(LENGTHS), Packing(y_lengths)), sublayers, Runtime())
    x_batch, y_batch = create_padded_batch(LENGTHS), create_padded_batch(y_lengths)
    first_outputs, y_outputs = adaln_joint(
        pad_rows(x, x_batch), pad_rows(y, y_batch), modulation, (x_batch, y_batch), sublayers, Runtime()
    )
    torch.testing.assert_close((first_outputs, unpad_rows(y_outputs, y_batch)), expected, atol=1e-4, rtol=0)
