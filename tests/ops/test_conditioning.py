"""The ops whose reference is in ops/conditioning.py. tests/models/ covers those whose reference is in models/."""

import pytest
import torch

from t2sfast.ops.conditioning import add_timestep_embedding, denormalize, embed_words
from t2sfast.ops.packing import Packing


@torch.no_grad()
def test_embed_words_matches_reference_and_rejects_out_of_range_id():
    table = torch.randint(-127, 128, (8, 37), generator=torch.Generator().manual_seed(0), dtype=torch.int8)
    ids = torch.tensor([7, 0, 7, 3])
    torch.testing.assert_close(embed_words(table, ids, "native"), embed_words(table, ids, "torch"))
    with pytest.raises((IndexError, ValueError)):
        embed_words(table, torch.tensor([len(table)]), "native")


@pytest.mark.parametrize("timestep", [0.0, 0.37, 1.0])
def test_add_timestep_embedding_matches_reference(timestep):
    embedding = torch.randn(3, 18, generator=torch.Generator().manual_seed(0))
    expected = add_timestep_embedding(torch.tensor([timestep]), embedding)
    torch.testing.assert_close(add_timestep_embedding(timestep, embedding), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(("exact", "deferred_centers"), [(False, [0, 1e9, 0]), (True, [50, 1e9, -3])])
@torch.no_grad()
def test_denormalize_matches_reference_and_defers_large_centers(exact, deferred_centers):
    frames = Packing([1, 7, 2])
    series = torch.randn(frames.total, 4, generator=torch.Generator().manual_seed(0))
    center, scale = torch.tensor([[50, 1e9, -3], [30, 5, 0.5]], dtype=torch.float64)
    arguments = series, frames, center, scale, torch.tensor([True, True, False]), exact
    actual = denormalize(*arguments, "native")
    torch.testing.assert_close(actual, denormalize(*arguments, "torch"))
    assert actual[1][0].tolist() == deferred_centers
