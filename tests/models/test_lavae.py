import numpy as np
import torch

from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import PAPER_CONFIG, STRIDE, GridConfig, LAVAEConfig
from t2sfast.models.t2s.lavae import LAVAE
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model

LENGTHS = [2, 3, 4, 5, 13, 31, 48, 49, 96, 129, 385, 2049]


@torch.no_grad()
def reconstruct_series(vae, grid, series):
    layout = PackedLayout(grid, [len(x) for x in series])
    latent = vae.encode(torch.from_numpy(layout.pack_series(series)).float(), layout)
    rows = np.split(vae.decode(latent, layout).numpy().ravel(), STRIDE * layout.frames.cu_seqlens[1:-1])
    return [row[:length] for row, length in zip(rows, layout.lengths, strict=True)]


def test_compact_grid_is_lossless_at_initialization():
    series = [np.random.default_rng(n).normal(size=n) for n in LENGTHS]
    for expected, actual in zip(series, reconstruct_series(LAVAE(LAVAEConfig()), GridConfig(), series), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_bundled_autoencoder_reconstructs_noise_and_spikes():
    model = load_model(BUNDLED_DIRECTORY)
    x = np.sin(np.arange(5000) / 300) * 0.4 + np.random.default_rng(0).normal(0, 0.1, 5000)
    x[1234] = 1.5
    assert np.abs(reconstruct_series(model.vae, model.config.grid, [x])[0] - x).max() < 0.1


def test_reconstruction_is_independent_of_other_rows():
    vae, series = LAVAE(PAPER_CONFIG.vae), [np.random.default_rng(n).normal(size=n) for n in LENGTHS[:9]]
    for x, actual in zip(series, reconstruct_series(vae, PAPER_CONFIG.grid, series), strict=True):
        np.testing.assert_allclose(actual, reconstruct_series(vae, PAPER_CONFIG.grid, [x])[0], atol=1e-5)
