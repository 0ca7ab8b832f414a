"""Trace a PyTorch module into an ONNX model that uses only standard operators."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import nn

from t2sfast.deploy.export.translations import TRANSLATIONS
from t2sfast.utils.garbage_collection import pause_garbage_collection

OPSET = 23  # the first opset with the Attention operator

# For each input: its dtype, then each axis as a static size or as the name of a dynamic size.
type Signature = dict[str, tuple[Any, ...]]


def trace_module(module: nn.Module, signature: Signature) -> onnx.ModelProto:
    """`module` takes and returns a dictionary of tensors. Tracing fails if it specializes a dynamic axis."""
    names = dict.fromkeys(axis for _, *axes in signature.values() for axis in axes if isinstance(axis, str))
    sizes, dims = {name: 3 + 2 * i for i, name in enumerate(names)}, {name: torch.export.Dim(name) for name in names}
    inputs = {
        name: torch.zeros([sizes[axis] if isinstance(axis, str) else axis for axis in axes], dtype=dtype)
        for name, (dtype, *axes) in signature.items()
    }
    shapes = {
        name: [dims.get(axis, torch.export.Dim.STATIC) for axis in axes] for name, (_, *axes) in signature.items()
    }
    # Tracing frees few objects, so garbage collection would only slow it.
    with _suppress_exporter_logs(), pause_garbage_collection(), torch.inference_mode(False), torch.no_grad():
        program = torch.export.export(
            module, (inputs,), dynamic_shapes=(shapes,), prefer_deferred_runtime_asserts_over_guards=True
        )
        _cast_clamp_bounds(program.graph)
        program.graph_module.recompile()
        exported = torch.onnx.export(
            program,
            input_names=list(signature),
            output_names=list(program.call_spec.out_spec.context),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # ONNX Runtime does as much in a fiftieth of the time
            verbose=False,
        )
    assert exported is not None
    model = exported.model_proto
    graph = model.graph
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del proto.metadata_props[:]  # stack traces, which contain local file paths
    del graph.value_info[:]
    for value in graph.input:
        for dim, axis in zip(value.type.tensor_type.shape.dim, signature[value.name][1:], strict=True):
            if isinstance(axis, str):
                dim.dim_param = axis
    return model


@contextmanager
def _suppress_exporter_logs() -> Iterator[None]:
    """The exporter logs irrelevant warnings, such as that torchvision is not installed."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _cast_clamp_bounds(graph: torch.fx.Graph) -> None:
    """The exporter fails on `clamp(0, 0.5)`, whose bounds differ in type."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.clamp.default):
        if node.meta["val"].is_floating_point():
            node.args = tuple(float(value) if isinstance(value, int) else value for value in node.args)
