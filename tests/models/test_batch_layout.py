import numpy as np
import pytest
import torch

from t2sfast.models.t2s.batch_layout import PackedLayout, PaddedLayout
from t2sfast.models.t2s.config import GridConfig


@pytest.mark.parametrize("length", [2, 3, 4, 5, 13, 31, 48, 49, 96, 129, 385, 2049])
def test_locate_points_inverts_point_indices(length):
    layout = PackedLayout(GridConfig(), [7, length])
    flat_indices, token_indices = layout.locate_points(torch.tensor(1), torch.arange(length))
    assert layout.point_indices.flatten()[flat_indices].tolist() == list(range(length))
    assert (layout.point_indices >= 0).sum() == 7 + length
    assert (layout.tokens.sequence_ids[token_indices] == 1).all()


# A span of 2 points in a series of thousands gives angles of hundreds of cycles, which are imprecise in float32.
@pytest.mark.parametrize(("use_spans", "tolerance"), [(True, 2e-2), (False, 1e-4)])
@torch.no_grad()
def test_native_position_features_match_reference(layout_factory, use_spans, tolerance):
    layout = layout_factory(300, 400)
    if not use_spans:
        layout = PackedLayout(layout.config, layout.lengths)
    actual, expected = layout.get_position_features("native"), layout.get_position_features("torch")
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=1e-5)


@pytest.mark.parametrize("is_doubled", [False, True])
def test_padded_layout_matches_packed_layout_outside_padding(is_doubled):
    lengths, spans = np.array([49, 128, 77]), np.array([[0, 49], [100, 20], [3, 70]])
    packed = PackedLayout(GridConfig(), lengths, spans)
    padded = PaddedLayout(GridConfig(), torch.from_numpy(lengths), torch.from_numpy(spans), 17, 2, 34)
    if is_doubled:
        packed, padded = packed.doubled_layout, padded.doubled_layout
    assert len(padded) == len(packed)
    assert padded.run_patch_sizes == packed.run_patch_sizes
    features = padded.get_position_features("torch")[padded.tokens.valid_mask.flatten()]
    torch.testing.assert_close(features, packed.get_position_features("torch"))
    assert torch.equal(*(layout.point_indices[layout.point_indices >= 0] for layout in (padded, packed)))
