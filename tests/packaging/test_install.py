"""Imports from a source checkout, whose `t2sfast` directory shadows the installed package."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from t2sfast.ops import extension, native

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
LOAD_EXTENSION_CODE = "from t2sfast.ops.extension import load_extension; print(load_extension({!r}).__file__)"


def run_python(code: str, working_directory: Path, site_directory: Path) -> str:
    """Return the last output line of `code`, which can import only the standard library and the two directories."""
    command = [sys.executable, "-E", "-S", "-c", f"import sys; sys.path.append({str(site_directory)!r})\n{code}"]
    result = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    return (result.stdout + result.stderr).splitlines()[-1]


@pytest.fixture
def checkout_directory(tmp_path: Path) -> Path:
    """A minimal checkout: csrc/ and the modules that locate the compiled code."""
    directory = tmp_path / "checkout"
    shutil.copytree(REPOSITORY_ROOT / "csrc", directory / "csrc")
    (directory / "t2sfast/ops").mkdir(parents=True)
    (directory / "t2sfast/utils").mkdir()
    for name in ("__init__.py", "kernels.py", "ops/extension.py", "utils/fork_safety.py"):
        shutil.copy(REPOSITORY_ROOT / "t2sfast" / name, directory / "t2sfast" / name)
    return directory


@pytest.fixture
def site_directory(tmp_path: Path, checkout_directory: Path) -> Path:
    """An installation of `checkout_directory`, with the CPU module but without the CUDA module."""
    directory = tmp_path / "site"
    shutil.copytree(checkout_directory / "t2sfast", directory / "t2sfast")
    shutil.copy(str(native.load_cpu_module().__file__), directory / "t2sfast")
    return directory


def test_compiled_digest_matches_csrc() -> None:
    expected = extension.compute_source_digest(REPOSITORY_ROOT / "csrc")
    assert native.load_cpu_module().source_digest == expected, "csrc/ has changed since the last build: rebuild"


def test_checkout_imports_installed_module(checkout_directory: Path, site_directory: Path) -> None:
    module_path = run_python(LOAD_EXTENSION_CODE.format("_cpu"), checkout_directory, site_directory)
    assert module_path.startswith(str(site_directory))


def test_digest_mismatch_raises_on_every_import(checkout_directory: Path, site_directory: Path) -> None:
    (checkout_directory / "csrc/cpu/simd.h").write_text("// changed")
    load_code = LOAD_EXTENSION_CODE.format("_cpu")
    code = f"try:\n {load_code}\nexcept ImportError:\n {load_code}"
    message = run_python(code, checkout_directory, site_directory)
    assert "other sources than this checkout's. Run `pip install .`" in message


def test_missing_cpu_module_error_has_build_instructions(checkout_directory: Path, tmp_path: Path) -> None:
    message = run_python(LOAD_EXTENSION_CODE.format("_cpu"), checkout_directory, tmp_path / "nonexistent")
    assert "not built. Run `pip install .`" in message


def test_missing_cuda_module_error_mentions_nvcc(checkout_directory: Path, site_directory: Path) -> None:
    assert "nvcc" in run_python(LOAD_EXTENSION_CODE.format("_cuda"), checkout_directory, site_directory)


def test_triton_kernels_import_from_checkout_and_installation(
    checkout_directory: Path, site_directory: Path, tmp_path: Path
) -> None:
    layouts = ((checkout_directory, checkout_directory / "kernels"), (tmp_path, site_directory / "t2sfast/kernels"))
    for working_directory, kernel_directory in layouts:
        kernel_directory.mkdir()
        (kernel_directory / "probe.py").touch()
        code = "from t2sfast.kernels import probe; print(probe.__file__)"
        assert Path(run_python(code, working_directory, site_directory)).samefile(kernel_directory / "probe.py")


def test_package_import_does_not_import_torch() -> None:
    code = "import sys, t2sfast; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY_ROOT, check=True)
