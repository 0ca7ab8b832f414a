import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import Tensor

from t2sfast import ops
from t2sfast.generation.cuda_graphs import GraphCache

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SEQUENCE_LENGTHS = (5, 40, 150, 19)


def make_weights() -> list[Tensor]:
    shapes = [(576, 192), (576,), (192, 192), (192,), (384, 192), (384,), (192, 384), (192,)]
    return [0.07 * torch.randn(shape, device="cuda") for shape in shapes]


def make_inputs() -> tuple[Tensor, Tensor]:
    return torch.randn(sum(SEQUENCE_LENGTHS), 192, device="cuda"), torch.randn(
        len(SEQUENCE_LENGTHS), 3, 192, device="cuda"
    )


def make_step(weights: list[Tensor], precision: str = "bf16") -> Callable[[Tensor, Tensor], Tensor]:
    """Return a transformer block and a guided step, on a `Packing` that has no device tensors yet."""
    pytest.importorskip("triton", reason="needs Triton")
    packing, runtime = ops.Packing(SEQUENCE_LENGTHS, "cuda"), ops.Runtime("triton", precision)

    def run_step(x: Tensor, modulation: Tensor) -> Tensor:
        unconditional = ops.adaln_attention(x, modulation, packing, *weights[:4], 6, runtime)
        conditional = ops.adaln_mlp(unconditional, modulation, packing, *weights[4:], runtime)
        return ops.guided_step(x, conditional, unconditional, 2.0, torch.full_like(x, 0.5), "triton")

    return run_step


@needs_gpu
@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_replay_matches_eager_call_after_in_place_weight_update(precision: str) -> None:
    cache, weights, pairs = GraphCache(2), make_weights(), []
    for call_index in range(4):
        inputs = make_inputs()
        pairs.append((cache.run("key", make_step(weights, precision), *inputs), make_step(weights, precision)(*inputs)))
        assert len(cache) == (call_index > 0)
        weights[0].data.mul_(1.1)
    for replayed, eager in pairs:
        torch.testing.assert_close(replayed, eager)


@needs_gpu
def test_capture_and_replay_do_not_synchronize() -> None:
    cache, step, inputs = GraphCache(2), make_step(make_weights()), make_inputs()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(3):
            cache.run("key", step, *inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_cache_evicts_least_recently_used_graph() -> None:
    cache, x, calls = GraphCache(2), torch.ones(3, device="cuda"), []

    def is_run_in_python(key: int) -> bool:
        calls.clear()
        assert torch.equal(cache.run(key, lambda x: calls.append(key) or x + key, x), x + key)
        return bool(calls)

    assert [is_run_in_python(key) for key in (1, 1, 2, 2, 1, 3, 3, 1, 2)] == [1, 1, 1, 1, 0, 1, 1, 0, 1]
    assert all(is_run_in_python(unique_key) for unique_key in range(10, 40))
    assert not is_run_in_python(3)
    assert len(cache) == 2


@needs_gpu
def test_invalidate_if_changed_clears_graphs_when_weight_is_replaced() -> None:
    cache, x, layer = GraphCache(2), torch.ones(2, 4, device="cuda"), torch.nn.Linear(4, 4).cuda()
    for call_index in range(6):
        if call_index == 3:
            layer.weight = torch.nn.Parameter(torch.randn_like(layer.weight))
        cache.invalidate_if_changed(layer.parameters())
        torch.testing.assert_close(cache.run("key", layer, x), layer(x))
        assert len(cache) == (call_index % 3 > 0)


@needs_gpu
def test_threads_on_separate_streams_share_graph() -> None:
    cache = GraphCache(2)

    def check_replays(value: int) -> bool:
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((1 << 20,), float(value), device="cuda")
            results = [cache.run("key", lambda x: 2 * x + 1, x) for _ in range(30)]
            return all(bool((result == 2 * value + 1).all()) for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check_replays, range(4)))


def test_cpu_tensors_run_eagerly() -> None:
    cache = copy.deepcopy(GraphCache(1))
    assert [cache.run("key", torch.neg, torch.tensor(value)).item() for value in range(3)] == [0, -1, -2]
    assert len(cache) == 0
