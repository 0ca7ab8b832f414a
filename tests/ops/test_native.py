import os
import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from t2sfast.ops import native
from t2sfast.ops.extension import load_extension


@pytest.mark.parametrize(("name", "output"), [("portable", "portable\n"), ("sse9", "T2SFAST_ISA: instruction set")])
def test_environment_variable_selects_isa(request: pytest.FixtureRequest, name: str, output: str) -> None:
    command = [sys.executable, "-c", "from t2sfast.ops import native; print(native.get_isa())"]
    environment = os.environ | {"T2SFAST_ISA": name}
    result = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True)
    assert output in result.stdout + result.stderr


def test_missing_cuda_module_error_mentions_nvcc(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(native, "load_cuda_module", lambda: load_extension("_absent"))
    monkeypatch.setattr(native, "cuda_problem", native.cuda_problem.__wrapped__)
    assert "nvcc" in str(native.cuda_problem())
    assert not native.has_kernels(torch.device("cuda"))


@torch.no_grad()
def test_dispatcher_is_bypassed_only_without_autograd_and_dispatch_modes() -> None:
    assert native.can_bypass_dispatcher("native")
    assert not native.can_bypass_dispatcher("torch")
    for create_context in (torch.enable_grad, forward_ad.dual_level, lambda: FlopCounterMode(display=False)):
        with create_context():
            assert not native.can_bypass_dispatcher("native")
