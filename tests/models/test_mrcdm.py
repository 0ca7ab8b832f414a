import torch

from t2sfast.models.mrcdm.config import Architecture
from t2sfast.models.mrcdm.images import decompose_series, from_images, to_images
from t2sfast.models.mrcdm.marginals import Marginals


def test_from_images_inverts_to_images():
    series = torch.randn(5, 96, generator=torch.Generator().manual_seed(0))
    expected = decompose_series(series, Architecture(), "auto")
    actual = from_images(to_images(expected, "auto"), "auto")
    torch.testing.assert_close(actual[:, :3], expected[:, :3])
    assert (actual[:, 3] - expected[:, 3]).norm() < 0.05 * expected[:, 3].norm()


def test_marginals_preserve_mean():
    torch.manual_seed(0)
    z = torch.special.ndtri((torch.arange(100) + 0.5) / 100)
    marginals = Marginals.from_mean(torch.randn(3, 2, 1, 7), torch.randn(3, 2, 4, 7).exp(), torch.rand(2, 1, 1), z)
    values = marginals.to_values(z[:, None])
    torch.testing.assert_close(values.mean(2, keepdim=True), marginals.mean, atol=1e-4, rtol=0)
