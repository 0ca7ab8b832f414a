"""The interpreter accepts kernels that the compiler rejects, so each shipped variant is also compiled.

Compilation is slow, so by default only sm_80 and sm_90 get every variant. Set T2SFAST_ALL_ARCHITECTURES=1 for the rest.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from t2sfast.models.layers.transformer import TransformerBlock
from t2sfast.models.t2s.config import PAPER_CONFIG, T2SConfig
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model
from t2sfast.ops.gpu_support import MIN_SHARED_MEMORY_BYTES

pytest.importorskip("triton", reason="needs Triton")

TEST_DIRECTORY = Path(__file__).resolve().parent
# The maximum per block, by compute capability.
SHARED_MEMORY_BYTES = {80: 163 * 1024, 86: 99 * 1024, 89: 99 * 1024, 90: 227 * 1024, 100: 227 * 1024, 120: 99 * 1024}
TENSOR_MEMORY_COLUMNS = 512
MAX_SPILL_BYTES = {100: 8, 120: 8}  # one kernel spills two registers on each; the limit is 0 on other architectures
FULL_CAPABILITIES = list(SHARED_MEMORY_BYTES) if os.environ.get("T2SFAST_ALL_ARCHITECTURES") == "1" else [80, 90]
MODELS = {"bundled": "192,6", "tagger": "96,3", "paper": "128,4"}
MODES = ("bf16,infer", "fp16,infer", "bf16,train", "fp16,train", "fp32,train")  # fp32 inference uses the same kernels


def compile_and_check_kernels(capability: int, *arguments: str) -> set[str]:
    """Returns the kernel names. Checks for register spills, excess shared memory and recompilation on size changes."""
    path = os.pathsep.join([str(TEST_DIRECTORY.parents[1]), *sys.path])
    command = [sys.executable, TEST_DIRECTORY / "ahead_of_time.py", str(capability), *arguments]
    output = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": path}, text=True)
    kernels = [json.loads(line) for line in output.splitlines()]
    assert not [
        kernel
        for kernel in kernels
        if kernel["spill_bytes"] > MAX_SPILL_BYTES.get(capability, 0)
        or kernel["shared_bytes"] > SHARED_MEMORY_BYTES[capability]
        or kernel["tensor_memory_columns"] > TENSOR_MEMORY_COLUMNS
    ]
    assert not [kernel for kernel in kernels if kernel["batch"] > 0], "a change of sizes compiled a new variant"
    return {kernel["name"] for kernel in kernels}


@pytest.mark.parametrize("capability", FULL_CAPABILITIES)
@pytest.mark.parametrize("model", MODELS)
def test_compiles_once_and_without_spills(model: str, capability: int) -> None:
    names = compile_and_check_kernels(capability, *(f"{MODELS[model]},{mode}" for mode in MODES))
    assert {"_short_kernel", "_long_kernel", "_mlp_kernel", "_backward_kernel", "_normal_kernel"} <= names


@pytest.mark.parametrize("capability", FULL_CAPABILITIES)
def test_fused_linear_layers_compile(capability: int) -> None:
    assert compile_and_check_kernels(capability, "bundled", "paper") == {"_linear_kernel"}


@pytest.mark.parametrize("capability", [86, 89, 100, 120])
def test_kernel_with_most_shared_memory_fits(capability: int) -> None:
    arguments = f"{MODELS['bundled']},bf16,infer", "--kernel", "_short_kernel"
    assert compile_and_check_kernels(capability, *arguments) == {"_short_kernel"}


def test_backend_selection_uses_smallest_compiled_limit() -> None:
    assert min(SHARED_MEMORY_BYTES.values()) == MIN_SHARED_MEMORY_BYTES


def test_compiled_shapes_match_shipped_models() -> None:
    bundled, default = load_model(BUNDLED_DIRECTORY), T2SConfig()
    assert (bundled.config.dit, bundled.config.grid, bundled.config.vae) == (default.dit, default.grid, default.vae)
    blocks = [
        module
        for model in (bundled, T2S(PAPER_CONFIG))
        for module in model.modules()
        if isinstance(module, TransformerBlock)
    ]
    assert {f"{block.up.in_features},{block.heads}" for block in blocks} == set(MODELS.values())
    assert all(block.up.out_features == 2 * block.up.in_features for block in blocks)
