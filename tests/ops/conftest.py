from collections.abc import Iterator

import pytest

from t2sfast.ops import native
from tests.support.transforms import needs_gpu

CUDA = pytest.param("cuda", marks=needs_gpu)


def skip_without_kernels(device: str) -> None:
    """Without the CUDA module, a test would compare the reference with itself."""
    if device == "cuda" and (cuda_error := native.cuda_problem()):
        pytest.skip(cuda_error)


@pytest.fixture(params=["cpu", CUDA])
def device(request: pytest.FixtureRequest) -> str:
    skip_without_kernels(request.param)
    return request.param


@pytest.fixture(params=[*native.supported_isas(), CUDA])
def kernel_device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Yields "cpu" once for each supported instruction set, and then "cuda"."""
    skip_without_kernels(request.param)
    if request.param == "cuda":
        yield "cuda"
    else:
        with native.forced_isa(request.param):
            yield "cpu"
