import pytest
import torch

from t2sfast import ops
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig
from t2sfast.models.mrcdm.paper_images import ImageTransform


def test_seven_variables_give_35_channels_of_32_by_32():
    series = torch.randn(2, 7, 96, generator=torch.Generator().manual_seed(0))
    images = ImageTransform(PaperConfig(96, 96, 7, PaperArchitecture())).to_images(series)
    components = ops.decompose(series, (5, 25, 51))
    assert images.flatten(1, 2).shape == (2, 35, 32, 32)
    torch.testing.assert_close(images[:, :, :3, :, 5], components[:, :, :3, 15:47])
    torch.testing.assert_close(16 * images[:, :, 3:, :, 0], ops.stft(components[:, :, 3], 64, 16)[..., :32, 0])


@pytest.mark.parametrize(("length", "image_width"), [(33, 32), (96, 32), (125, 32), (126, 36), (301, 92)])
@pytest.mark.parametrize("windows", [(5, 25, 51), ()])
def test_components_of_images_sum_to_series(length, image_width, windows):
    transform = ImageTransform(PaperConfig(length, 2, 2, PaperArchitecture(windows=windows)))
    series = torch.randn(3, 2, length, generator=torch.Generator().manual_seed(0))
    images = transform.to_images(series)
    assert images.shape[-1] == image_width
    torch.testing.assert_close(transform.to_components(images).sum(2), series, atol=1e-3, rtol=0)
