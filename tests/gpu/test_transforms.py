"""CUDA-specific behaviour of the transforms: streams, graphs and grid sizes. tests/ops checks their values."""

import pytest
import torch

from t2sfast import ops
from t2sfast.ops import native
from tests.support.transforms import SMALL_CASES, TransformCase

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
parametrize_ops = pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case.op)


def test_built_cuda_module_runs_on_this_gpu() -> None:
    pytest.importorskip("t2sfast._cuda", reason="built without nvcc")
    assert native.cuda_problem() is None


@parametrize_ops
def test_cuda_graph_replay_matches_eager_call(case: TransformCase) -> None:
    """A launch on a non-current stream would not be captured, and a synchronization would abort the capture."""
    if cuda_error := native.cuda_problem():
        pytest.skip(cuda_error)
    function, x, graph = case.build_function("cuda"), case.create_input("cuda"), torch.cuda.CUDAGraph()
    with torch.inference_mode():
        function(x)
        with torch.cuda.graph(graph):
            y = function(x)
        x.normal_()
        graph.replay()
        assert torch.equal(y, function(x))


@parametrize_ops
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_kernel_runs_on_input_device(case: TransformCase) -> None:
    first_output, second_output = (
        case.build_function(device)(case.create_input(device)) for device in ("cuda:0", "cuda:1")
    )
    assert second_output.device.index == 1 and torch.cuda.current_device() == 0
    torch.testing.assert_close(first_output.cpu(), second_output.cpu())


@pytest.mark.parametrize(
    "case",
    [
        TransformCase("delay_embed", (3, 96)),
        TransformCase("delay_unembed", (3, 32, 23), (96,)),
        TransformCase("stft", (3, 96)),
        TransformCase("istft", (3, 2, 33, 7), (96,)),
        TransformCase("resample", (3, 96), (384,)),
        TransformCase("decompose", (3, 96)),
    ],
    ids=lambda case: case.op,
)
def test_supports_64_bit_offsets_and_grid_stride_loops(case: TransformCase) -> None:
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    function, x = case.build_function(), case.create_input("cuda")
    y = function(x)
    repeat_count = 2**31 // max(x.numel(), y.numel()) + 2
    assert bool((function(x.expand(repeat_count, *x.shape)) == y).all())
    torch.cuda.empty_cache()


def test_rejects_cpu_packing_with_cuda_input() -> None:
    if cuda_error := native.cuda_problem():
        pytest.skip(cuda_error)
    with pytest.raises(ValueError, match="must be on the device of x"):
        ops.resample_packed(torch.ones(3, 2, device="cuda"), ops.Packing([3]), ops.Packing([4]))
