"""Expand a graph with one sampler step into a graph with all steps, unrolled or in a loop, and optimize a graph.

The traced graph has the inputs `origin`, `state`, `times` and `guidance` for the step, and `latent` for the decoder.
"""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from t2sfast.diffusion.solvers import SamplerConfig, integrate_ode

STEP_INPUTS, STEP_OUTPUTS = ("origin", "state", "times"), ("guided", "unguided")


def build_unrolled_model(traced: ModelProto, sampler_config: SamplerConfig) -> ModelProto:
    step_output = "unguided" if sampler_config.guidance == 1 else "guided"
    prologue, step_nodes, epilogue = _partition_nodes(traced, step_output)
    nodes, step_indices = [_make_constant("guidance", [sampler_config.guidance]), *prologue], itertools.count()

    def append_step(origin: str, state: str, *times: float) -> str:
        prefix = f"step{next(step_indices)}/"
        names = {value: prefix + value for node in step_nodes for value in node.output if value}
        names |= {"origin": origin, "state": state, "times": prefix + "times"}
        nodes.append(_make_constant(names["times"], times))
        for node in step_nodes:
            inputs, outputs = ([names.get(value, value) for value in values] for values in (node.input, node.output))
            nodes.append(NodeProto(op_type=node.op_type, input=inputs, output=outputs, attribute=node.attribute))
        return names[step_output]

    final_state = integrate_ode(append_step, "noise", sampler_config)
    return _assemble_model(traced, [*nodes, helper.make_node("Identity", [final_state], ["latent"]), *epilogue])


def build_loop_model(traced: ModelProto) -> ModelProto:
    """The result takes `guidance`, `move_times` and `move_restarts`: see `deploy.generator.build_loop_inputs`."""
    prologue, step_nodes, epilogue = _partition_nodes(traced, "guided")
    make_node, make_value = helper.make_node, helper.make_tensor_value_info
    body_nodes = [
        make_node("Gather", ["move_times", "iteration"], ["times"]),
        make_node("Gather", ["move_restarts", "iteration"], ["restart"]),
        make_node("Where", ["restart", "state", "previous_origin"], ["origin"]),
        make_node("Identity", ["condition_in"], ["condition_out"]),
        *step_nodes,
    ]
    previous_origin, state, origin, next_state = (
        make_value(name, TensorProto.FLOAT, [None] * 4) for name in ("previous_origin", "state", "origin", "guided")
    )
    condition_in, condition_out = (make_value(name, TensorProto.BOOL, []) for name in ("condition_in", "condition_out"))
    body_inputs = [make_value("iteration", TensorProto.INT64, []), condition_in, previous_origin, state]
    body = helper.make_graph(body_nodes, "step", body_inputs, [condition_out, origin, next_state])
    loop_nodes = [
        make_node("Size", ["move_restarts"], ["trip_count"]),
        _make_constant("loop_condition", True, bool),
        make_node("Loop", ["trip_count", "loop_condition", "noise", "noise"], ["final_origin", "latent"], body=body),
    ]
    loop_inputs = [
        make_value("move_times", TensorProto.FLOAT, ["moves", 3]),
        make_value("move_restarts", TensorProto.BOOL, ["moves"]),
    ]
    return _assemble_model(traced, [*prologue, *loop_nodes, *epilogue], loop_inputs)


def save_optimized_model(model: ModelProto, path: Path, export_hash: str) -> None:
    """Fold constants and merge common subexpressions once, with passes that emit only standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.intra_op_num_threads, options.log_severity_level = str(path), 1, 3
    opsets = [opset for opset in model.opset_import if not opset.domain]
    for _ in range(2):  # the first pass inlines functions such as CastLike, and the second folds the result
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        model = onnx.load(path)
    model = helper.make_model(
        model.graph, opset_imports=opsets, ir_version=model.ir_version, producer_name="t2sfast", doc_string=export_hash
    )
    del model.graph.value_info[:]
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def _partition_nodes(traced: ModelProto, step_output: str) -> tuple[list[NodeProto], list[NodeProto], list[NodeProto]]:
    prologue, step_nodes, epilogue = [], [], []
    step_values, decoder_values = set(STEP_INPUTS), {"latent"}
    for node in traced.graph.node:
        if node.op_type == "Shape" and node.input[0] in ("origin", "state", "latent"):
            node.input[0] = "noise"
        if step_values.intersection(node.input):
            step_nodes.append(node)
            step_values.update(node.output)
        elif decoder_values.intersection(node.input):
            epilogue.append(node)
            decoder_values.update(node.output)
        else:
            prologue.append(node)
    return prologue, _prune_nodes(step_nodes, [step_output])[0], epilogue


def _prune_nodes(nodes: list[NodeProto], output_names: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    live_nodes, live_values = [], set(output_names)
    for node in reversed(nodes):
        if live_values.intersection(node.output):
            live_nodes.append(node)
            live_values.update(node.input, *(child.input for attribute in node.attribute for child in attribute.g.node))
    return live_nodes[::-1], live_values


def _assemble_model(
    traced: ModelProto, nodes: list[NodeProto], extra_inputs: Iterable[onnx.ValueInfoProto] = ()
) -> ModelProto:
    outputs = [value for value in traced.graph.output if value.name not in STEP_OUTPUTS]
    nodes, live_values = _prune_nodes(nodes, [value.name for value in outputs])
    input_names = live_values.difference(*(node.output for node in nodes)) - set(STEP_INPUTS)
    inputs = [value for value in (*traced.graph.input, *extra_inputs) if value.name in input_names]
    initializers = [tensor for tensor in traced.graph.initializer if tensor.name in live_values]
    graph = helper.make_graph(nodes, "t2sfast", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=traced.opset_import, ir_version=traced.ir_version)


def _make_constant(name: str, values: object, dtype: type = np.float32) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values, dtype)))
