"""The native AdaLN sublayers are bitwise deterministic across thread counts and processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

from t2sfast.ops import native
from t2sfast.ops.runtime import PRECISIONS
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

pytestmark = [pytest.mark.usefixtures("threads"), pytest.mark.parametrize("threads", [2], indirect=True)]

# A thread group on a single panel, a thread group on a long sequence, one chunk per thread, and a mixed batch.
BATCH_LENGTHS = [[12], [301], [5, 40, 12, 33] * 12, [9, 400, 3, 17]]


@pytest.fixture(scope="module")
def cases() -> list[SublayerCase]:
    return [
        SublayerCase.create_random(kind, lengths, 150, 3, 301) for kind in SUBLAYER_KINDS for lengths in BATCH_LENGTHS
    ]


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("precision", PRECISIONS["native"])
def test_output_is_independent_of_thread_count(cases: list[SublayerCase], precision: str) -> None:
    expected = [case.run("native", precision) for case in cases]
    for thread_count in (1, 3, 8):
        torch.set_num_threads(thread_count)
        assert native.load_cpu_module().get_thread_count() == thread_count
        for case, result in zip(cases, expected, strict=True):
            assert torch.equal(case.run("native", precision), result)


def test_repeated_calls_are_deterministic(cases: list[SublayerCase]) -> None:
    for case in cases:
        expected = case.run()
        assert all(torch.equal(case.run(), expected) for _ in range(30))


@pytest.mark.parametrize("precision", PRECISIONS["native"])
def test_concurrent_calls_match_serial_calls(cases: list[SublayerCase], precision: str) -> None:
    expected = [case.run("native", precision) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: case.run("native", precision), cases * 5))
    assert all(map(torch.equal, results, expected * 5))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernel_runs_in_forked_child_after_threaded_call(cases: list[SublayerCase]) -> None:
    expected = cases[1].run().numpy()

    def check_output_in_child() -> None:
        assert (cases[1].run().numpy() == expected).all()

    process = multiprocessing.get_context("fork").Process(target=check_output_in_child)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernel_runs_in_data_loader_workers(cases: list[SublayerCase]) -> None:
    expected = [case.run().numpy() for case in cases]
    loader = DataLoader(
        cases,
        batch_size=None,
        num_workers=2,
        collate_fn=lambda case: case.run().numpy(),
        multiprocessing_context="fork",
        timeout=120,
    )
    assert all((actual == reference).all() for actual, reference in zip(loader, expected, strict=True))
