import pytest
import torch

from t2sfast.ops.gated_skip import apply_gated_skip


@pytest.mark.parametrize(("token_count", "patch_size", "channels", "feature_count"), [(1024, 2, 4, 8), (7, 3, 5, 1)])
@torch.no_grad()
def test_native_kernel_matches_float64_reference(token_count, patch_size, channels, feature_count):
    generator, latent_count = torch.Generator().manual_seed(0), token_count * patch_size
    shapes = (
        (token_count, patch_size * channels + channels + feature_count),
        (latent_count, channels),
        (latent_count, channels * feature_count),
    )
    inputs = [torch.randn(shape, generator=generator) for shape in shapes]
    expected = apply_gated_skip(*(x.double() for x in inputs), patch_size, "torch")
    torch.testing.assert_close(apply_gated_skip(*inputs, patch_size, "native"), expected.float())
