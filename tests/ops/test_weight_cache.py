import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.weight_cache import WeightCacheTracker

WIDTH = 256  # large enough for PyTorch to update the weight on several threads
X = torch.linspace(-1, 1, 3 * WIDTH).view(3, WIDTH)


def run_fused_optimizer(layer):
    layer.weight.grad = torch.ones_like(layer.weight)
    torch.optim.AdamW([layer.weight], lr=0.1, fused=True).step()


MODIFICATIONS = {
    "fused optimizer": run_fused_optimizer,
    "load_state_dict": lambda layer: layer.load_state_dict({"weight": -layer.weight.detach()}),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(-layer.weight.detach())),
    "new .data": lambda layer: setattr(layer.weight, "data", -layer.weight.data),
    "one element through .data": lambda layer: layer.weight.data[-1, 5].add_(3),
    "one row through NumPy": lambda layer: layer.weight.detach().numpy()[7].__iadd__(1),
}
ALIASES = {
    "NumPy": lambda weight: weight.detach().numpy(),
    "DLPack": lambda weight: np.from_dlpack(weight.requires_grad_(False)),
}


@torch.inference_mode()
def assert_output_is_current(tracker, layer, batch_count=3):
    """Return the cache of the last batch."""
    for _ in range(batch_count):
        cache = tracker.get_valid_cache()
        actual = fused_linear(X, layer.weight, None, "native", "int16", weight_cache=cache)
        assert torch.equal(actual, fused_linear(X, layer.weight.clone(), None, "native", "int16"))
    return cache


@pytest.fixture
def layer():
    return nn.Linear(WIDTH, WIDTH, bias=False)


@pytest.mark.parametrize("threads", [2], indirect=True)
@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_cache_is_reused_until_weight_is_modified(layer, modification, threads):
    tracker = WeightCacheTracker()
    for _ in range(3):
        cache = assert_output_is_current(tracker, layer)
        assert len(cache.get_weights()) == 1
        assert assert_output_is_current(tracker, layer) is cache
        MODIFICATIONS[modification](layer)


@pytest.mark.parametrize("alias_kind", ALIASES)
def test_write_through_live_alias_takes_effect(layer, alias_kind):
    tracker, alias = WeightCacheTracker(), ALIASES[alias_kind](layer.weight)
    assert_output_is_current(tracker, layer)
    alias[3] += 1
    assert_output_is_current(tracker, layer)
    del alias
    assert assert_output_is_current(tracker, layer) is assert_output_is_current(tracker, layer)


def test_write_to_external_memory_takes_effect(layer):
    tracker, memory = WeightCacheTracker(), layer.weight.detach().numpy().copy()
    layer.weight = nn.Parameter(torch.from_numpy(memory))
    assert_output_is_current(tracker, layer)
    memory[3] += 1
    assert_output_is_current(tracker, layer)


def test_trackers_that_share_a_weight_both_detect_a_write(layer):
    trackers = WeightCacheTracker(), WeightCacheTracker()
    for _ in range(3):
        for tracker in trackers:
            assert_output_is_current(tracker, layer)
        layer.weight.data.neg_()


def test_computed_weights_do_not_accumulate(layer):
    cache = assert_output_is_current(WeightCacheTracker(), parametrizations.weight_norm(layer), 10)
    assert len(cache.get_weights()) == 1
