"""`adaln_stack` and `adaln_joint` against separate calls of their sublayers."""

import pytest
import torch

from t2sfast.ops import Packing, Runtime, adaln_stack
from t2sfast.ops.adaln_stack import adaln_joint
from t2sfast.ops.runtime import PRECISIONS
from t2sfast.ops.weight_cache import create_weight_cache
from tests.support.sublayers import create_stack


@pytest.mark.usefixtures("isa", "threads")
@pytest.mark.parametrize("threads", [2], indirect=True)
@pytest.mark.parametrize("precision", PRECISIONS["native"])
@pytest.mark.parametrize("lengths", [[], [1, 2, 0, 1, 70], [3, 150, 1, 12] + [9] * 25])
@torch.no_grad()
def test_stack_is_bitwise_equal_to_separate_sublayers(lengths, precision):
    cases, arguments = create_stack(lengths)
    x = arguments[0]
    for case in cases:
        x = case.replace_tensors(x).run("native", precision)
    assert torch.equal(adaln_stack(*arguments, Runtime("native", precision)), x)


@pytest.mark.usefixtures("isa", "threads")
@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("precision", PRECISIONS["native"])
@pytest.mark.parametrize("depth", [2, 4])
@torch.no_grad()
def test_joint_kernel_is_bitwise_equal_to_stack_on_concatenation(monkeypatch, precision, depth):
    words, queries = Packing([1, 40, 3, 150] + [6] * 20), Packing([1, 2, 170, 9] + [12] * 20)
    tokens, modulation, _, sublayers = create_stack(words.lengths + queries.lengths)[1]
    x, y = tokens.split([words.total, queries.total])
    modulation, sublayers, runtime = modulation[:, :depth], sublayers[:depth], Runtime("native", precision)
    packing, concatenated, y_indices = words.concatenate_sequences(x, queries, y)
    expected = adaln_stack(concatenated, modulation, packing, sublayers, runtime)
    monkeypatch.delattr(Packing, "concatenate_sequences")  # the fallback would equal `expected` trivially
    first_outputs, y_outputs = adaln_joint(x, y, modulation, (words, queries), sublayers, runtime)
    assert torch.equal(first_outputs, expected[packing.offsets[:-1]])
    assert torch.equal(y_outputs, expected[y_indices])


def test_joint_fallback_matches_kernel():
    packings = Packing([3, 20]), Packing([5, 1])
    tokens, modulation, _, sublayers = create_stack([8, 21])[1]
    x, y = tokens.split([23, 6])

    def run_joint(x, backend):
        return adaln_joint(x, y, modulation, packings, sublayers, Runtime(backend))

    with torch.no_grad():
        expected = run_joint(x, "native")
        torch.testing.assert_close(run_joint(x.T.contiguous().T, "native"), expected, atol=0, rtol=0)
        torch.testing.assert_close(run_joint(x, "torch"), expected, atol=1e-4, rtol=0)
    assert all(output.requires_grad for output in run_joint(x.clone().requires_grad_(), "native"))


@torch.no_grad()
def test_weight_cache_packs_each_weight_once():
    arguments, weight_cache = create_stack([3, 20])[1], create_weight_cache("native")
    for _ in range(2):
        actual = adaln_stack(*arguments, Runtime("native", "int16", weight_cache))
        assert len(weight_cache.get_weights()) == 8 and torch.equal(
            actual, adaln_stack(*arguments, Runtime("native", "int16"))
        )


def test_gradients_views_and_invalid_shapes_use_sublayer_ops():
    (x, modulation, packing, sublayers), runtime = create_stack([3, 20])[1], Runtime("native")
    assert adaln_stack(x.clone().requires_grad_(), modulation, packing, sublayers, runtime).requires_grad
    with torch.no_grad():
        expected = adaln_stack(x, modulation, packing, sublayers, runtime)
        assert torch.equal(adaln_stack(x.T.contiguous().T, modulation, packing, sublayers, runtime), expected)
        for index in range(4):
            invalid_sublayer = (*sublayers[1][:index], sublayers[1][index][1:], *sublayers[1][index + 1 :])
            with pytest.raises(ValueError, match="adaln_mlp: expected x"):
                adaln_stack(x, modulation, packing, [sublayers[0], invalid_sublayer, *sublayers[2:]], runtime)


@pytest.mark.parametrize("backend", ["native", "torch"])
@torch.no_grad()
def test_stack_compiles_as_one_graph(backend):
    torch.compiler.reset()
    arguments = *create_stack([4, 4])[1], Runtime(backend)
    compiled = torch.compile(adaln_stack, fullgraph=True, backend="eager")
    expected = adaln_stack(*arguments)  # also caches `sequence_ids`, whose first access cannot be traced
    assert torch.equal(compiled(*arguments), expected)


def test_stack_rejects_unknown_batch_type():
    x, modulation, _, sublayers = create_stack([3, 20])[1]
    with pytest.raises(TypeError, match="Packing or a PaddedBatch, not list"):
        adaln_stack(x, modulation, [3, 20], sublayers, Runtime())
