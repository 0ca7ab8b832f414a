import os
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch

from t2sfast.ops import native

ROOT = Path(__file__).resolve().parents[1]

if "PYTEST_XDIST_WORKER" in os.environ:  # OpenMP threads busy-wait, which would starve the other xdist workers
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """For `--dist loadgroup`, group by file, except that tests/deploy shares its slow exports in one worker."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            path = item.path.parent if item.path.parent.name == "deploy" else item.path
            item.add_marker(pytest.mark.xdist_group(f"{path.parent.name}.{path.stem}"))


@pytest.fixture(scope="session")
def shared() -> Path:
    """The directory of reference data, which is not in the repository because of its size or licence."""
    directory = Path(os.environ.get("T2SFAST_SHARED", ROOT.parent / "shared"))
    if not directory.is_dir():
        pytest.skip(f"needs the reference data: {directory} does not exist (set T2SFAST_SHARED)")
    return directory


@pytest.fixture(params=native.supported_isas())
def isa(request: pytest.FixtureRequest) -> Iterator[str]:
    """Parametrize a test over the instruction sets that this processor supports."""
    with native.forced_isa(request.param):
        yield request.param


@pytest.fixture
def threads(request: pytest.FixtureRequest) -> Iterator[None]:
    """Set the PyTorch thread count to the indirect parameter (default 1) for one test."""
    original_count = torch.get_num_threads()
    torch.set_num_threads(getattr(request, "param", 1))
    yield
    torch.set_num_threads(original_count)
