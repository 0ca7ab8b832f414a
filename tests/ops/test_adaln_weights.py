"""Without a weight cache, the native AdaLN sublayers never use stale weights."""

import copy
from collections.abc import Callable

import pytest
import torch
from torch import nn

from t2sfast.ops.runtime import PRECISIONS
from tests.support.sublayers import SUBLAYER_KINDS, SublayerCase

pytestmark = [
    pytest.mark.parametrize("precision", PRECISIONS["native"]),
    pytest.mark.parametrize("kind", SUBLAYER_KINDS),
]


def run_optimizer_step(layers: nn.ParameterList, **options: bool) -> None:
    for parameter in layers:
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(layers.parameters(), lr=0.1, **options).step()


def load_negated_weights(layers: nn.ParameterList, assign: bool) -> None:
    layers.load_state_dict({name: -value for name, value in layers.state_dict().items()}, assign=assign)


WEIGHT_UPDATES: dict[str, Callable[[nn.ParameterList], object]] = {
    "optimizer": run_optimizer_step,
    "fused optimizer": lambda layers: run_optimizer_step(layers, fused=True),
    "load_state_dict": lambda layers: load_negated_weights(layers, assign=False),
    "assigning load_state_dict": lambda layers: load_negated_weights(layers, assign=True),
    "one element through .data": lambda layers: layers[0].data[-1, 5].add_(3),
    "one element through NumPy": lambda layers: layers[2].detach().numpy()[7:8, 3].fill(3),
    "new .data": lambda layers: setattr(layers[2], "data", layers[2].data * 2),
    ".to()": lambda layers: layers.to(torch.float16),
}


def run_with_layers(case: SublayerCase, layers: nn.ParameterList, precision: str) -> torch.Tensor:
    with torch.no_grad():
        return case.replace_tensors(*case.tensors[:2], *layers).run("native", precision)


@pytest.mark.parametrize("update_name", WEIGHT_UPDATES)
def test_weight_update_changes_output(kind: str, precision: str, update_name: str) -> None:
    case = SublayerCase.create_random(kind, [9, 40])
    layers = nn.ParameterList(case.tensors[2:])
    output_before, original_layers = run_with_layers(case, layers, precision), copy.deepcopy(layers)
    WEIGHT_UPDATES[update_name](layers)
    output_after = run_with_layers(case, layers, precision)
    assert not torch.equal(output_after, output_before)
    assert torch.equal(output_after, run_with_layers(case, copy.deepcopy(layers).float(), precision))
    assert torch.equal(output_before, run_with_layers(case, original_layers, precision))


def test_update_of_inference_tensors_changes_output(kind: str, precision: str) -> None:
    other_case = SublayerCase.create_random(kind, [9, 40], seed=1)
    with torch.inference_mode():
        case = SublayerCase.create_random(kind, [9, 40])
        case.run("native", precision)
        for tensor, value in zip(case.tensors, other_case.tensors, strict=True):
            tensor.copy_(value)
        assert torch.equal(case.run("native", precision), other_case.run("native", precision))


def test_new_weights_at_reused_address_are_repacked(kind: str, precision: str) -> None:
    case = SublayerCase.create_random(kind, [9, 40])
    buffer = case.tensors[2].numpy().copy()
    for factor in (1, 2):
        weight = case.tensors[2] * factor
        buffer[:] = weight.numpy()
        result = case.replace_tensors(*case.tensors[:2], torch.from_numpy(buffer)).run("native", precision)
        assert torch.equal(result, case.replace_tensors(*case.tensors[:2], weight).run("native", precision))
