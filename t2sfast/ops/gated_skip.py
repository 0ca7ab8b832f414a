"""The gated skip connection from the denoiser's inputs to its output patches."""

import torch
from torch import Tensor

from t2sfast.ops import native


def apply_gated_skip(
    output: Tensor, noisy_latent: Tensor, skip_features: Tensor, patch_size: int, backend: str
) -> Tensor:
    """Add the gated `noisy_latent` and `skip_features` to each token's patch. Returns the shape of `noisy_latent`.

    `noisy_latent` is (tokens * patch_size, channels), and `skip_features` has `feature_count` values for each of its
    elements. A row of `output` contains a patch, then one gate per channel, then one gate per feature.
    """
    if native.can_bypass_dispatcher(backend) and output.dtype is torch.float32:
        return native.load_cpu_module().apply_gated_skip(output, noisy_latent.contiguous(), skip_features)
    token_count, channels = output.shape[0], noisy_latent.shape[1]
    patch_width, feature_count = patch_size * channels, skip_features.shape[1] // channels
    latent_gates, feature_gates = (
        output[:, None, -feature_count - channels : -feature_count],
        output[:, None, -feature_count:],
    )
    gated_latent = latent_gates * noisy_latent.view(token_count, patch_size, channels)
    gated_features = skip_features.view(token_count, patch_width, feature_count) * feature_gates
    return (output[:, :patch_width] + gated_latent.flatten(1) + gated_features.sum(2)).reshape(-1, channels)
