"""One model on t2sfast and on each baseline runtime. ONNX exports stay in pytest's cache until `--cache-clear`."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from bench.speed.pytorch_baseline import build_dense_generator, build_generator
from t2sfast import Generator
from t2sfast.cli.bulk.runner import compute_model_digest
from t2sfast.models.t2s.caption_parser import PARSER_DIRECTORY
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.texture_model import TEXTURE_DIRECTORY
from t2sfast.ops.torch_compat import has_avx512_bf16
from tests.support.damaged_files import remove_checksums

BASELINE_PRECISIONS = ["fp32"] + ["bf16"] * has_avx512_bf16()  # emulated bf16 is much slower than fp32
MIN_QUANTIZED_WEIGHT_COUNT = 128 * 128  # as in t2sfast, smaller layers are not quantized


class Implementations:
    """`generator` is t2sfast with its default settings. Each property maps labels to baseline generators."""

    def __init__(self, model: T2S, export_directory: Path) -> None:
        self.model, self.generator = model, build_generator(model)
        # A cached export with another parser, or with none, would not do the same work.
        digests = [compute_model_digest(str(path), None)[:8] for path in (PARSER_DIRECTORY, TEXTURE_DIRECTORY)]
        self.export_directory = export_directory / "-".join(digests)

    def build_variant(self, precision: str, backend: str = "native") -> Generator:
        return build_generator(self.model, precision, backend)

    @cached_property
    def eager(self) -> dict[str, Generator]:
        return {f"eager {precision}": build_dense_generator(self.model, precision) for precision in BASELINE_PRECISIONS}

    @cached_property
    def compiled(self) -> dict[str, Generator]:
        """Compiled for each shape, with frozen weights, which Inductor prepacks."""
        from torch._inductor import config

        config.freezing, torch._dynamo.config.recompile_limit = True, 64
        return {
            f"torch.compile {precision}": build_dense_generator(self.model, precision, use_compile=True)
            for precision in BASELINE_PRECISIONS
        }

    @cached_property
    def onnx(self) -> dict[str, Any]:
        """The DiT's pipeline as one dense graph, with the graphs of the caption parser and the texture model."""
        from t2sfast.deploy import OnnxGenerator

        directory = self.export_directory / "fp32"
        if not directory.exists():
            self.generator.export_onnx(directory)
        return {"ONNX Runtime fp32": OnnxGenerator(directory, threads=torch.get_num_threads())}

    @cached_property
    def onnx_int8(self) -> dict[str, Any]:
        """The graph of `onnx` after ONNX Runtime's dynamic quantization. As in t2sfast, the parser stays fp32."""
        from t2sfast.deploy import OnnxGenerator
        from t2sfast.deploy.serialization import MODEL_FILE

        directory, temporary_directory = self.export_directory / "int8", self.export_directory / "temporary"
        if self.onnx and not directory.exists():
            shutil.copytree(self.export_directory / "fp32", temporary_directory, dirs_exist_ok=True)
            _quantize_graph(temporary_directory / MODEL_FILE)
            remove_checksums(temporary_directory)
            temporary_directory.rename(directory)
        return {"ONNX Runtime int8": OnnxGenerator(directory, threads=torch.get_num_threads())}


def _quantize_graph(path: Path) -> None:
    """Replace each large Gemm with the fused operator that ONNX Runtime's quantizer and optimizer produce."""
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(path)
    graph, new_initializers = model.graph, {}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "Gemm" or len(node.input) < 3 or not set(node.input[1:]) <= constants.keys():
            continue
        weight, name = numpy_helper.to_array(constants[node.input[1]]), node.input[1]
        if weight.size < MIN_QUANTIZED_WEIGHT_COUNT or len(constants[node.input[2]].dims) != 1:
            continue
        weight = weight.T if any(attribute.name == "transB" and attribute.i for attribute in node.attribute) else weight
        scale = np.abs(weight).max(0).clip(1e-20) / 63  # 7 bits, because 8-bit products saturate on AVX2
        new_initializers |= {f"{name}/int8": np.round(weight / scale).astype(np.int8), f"{name}/scale": scale}
        inputs = [node.input[0], f"{name}/int8", f"{name}/scale", "", node.input[2]]
        node.CopyFrom(helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft"))
    assert new_initializers
    graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in new_initializers.items())
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
