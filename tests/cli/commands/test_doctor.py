from dataclasses import replace

import torch

from t2sfast import Generator, ops
from t2sfast.diagnostics import environment, op_checks
from t2sfast.ops import native
from tests.support.mock_gpu import mock_gpu
from tests.support.tiny_models import TINY_PAPER_CONFIG, create_perturbed_model


def test_every_op_has_a_check():
    cases = op_checks.SUBLAYER_CASES | op_checks.TRANSFORM_CASES | op_checks.GPU_ONLY_CASES
    assert set(cases) == {name for name in ops.__all__ if name.islower()}


def test_all_checks_pass_on_cpu(cli):
    status, stdout, stderr = cli("doctor --device cpu")
    assert (status, stderr) == (0, "")
    assert all(text in stdout for text in (*native.supported_isas(), "istft", "bundled model", "checks passed"))


def test_incorrect_kernel_and_corrupt_model_fail(cli, monkeypatch, tmp_path):
    run_original_case, faulty_isa = op_checks.TRANSFORM_CASES["stft"], native.supported_isas()[-1]

    def run_perturbed_case(device, runtime):
        return run_original_case(device, runtime) * (
            1.01 if (runtime.backend, native.get_isa()) == ("native", faulty_isa) else 1
        )

    monkeypatch.setitem(op_checks.TRANSFORM_CASES, "stft", run_perturbed_case)
    (tmp_path / "empty").mkdir()
    status, stdout, stderr = cli("doctor --device cpu --model empty")
    assert status == 1 and stderr.endswith("checks failed: stft, model\n")
    assert f"1e-02 on {faulty_isa}" in stdout and "cannot load the model" in stdout


def test_unsupported_gpu_reports_reason_and_checks_torch_backend(monkeypatch):
    mock_gpu(monkeypatch, "T4")
    monkeypatch.setattr(native, "cuda_problem", lambda index: None)
    monkeypatch.setattr(op_checks, "_check_op", lambda name, case, device, runtime: runtime)
    report = environment.describe_environment(torch.device("cuda"))
    assert report["back end auto"] == "torch" and "the GPU has 7.5" in report["back end triton"]
    assert set(op_checks.check_ops(torch.device("cuda"))) == {
        ops.Runtime("torch", "fp32"),
        ops.Runtime("torch", "fp16"),
    }


def test_model_that_takes_embeddings_is_checked(tmp_path):
    Generator(create_perturbed_model(replace(TINY_PAPER_CONFIG, encoder=None)), "cpu").save_pretrained(tmp_path)
    assert op_checks.check_model(str(tmp_path), torch.device("cpu"), "fp32", "auto").passed
