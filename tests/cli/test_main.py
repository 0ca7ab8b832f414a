import gc
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from t2sfast.utils.garbage_collection import pause_garbage_collection

INPUT_FILES = {
    "mixed.csv": "caption,length\nrises,24\n\nfalls,48\n",
    "short.csv": "caption,length\nrises,24\n\nfalls,1.5\n",
    "blank.csv": "caption,length\nrises,24\n,24\n",
    "unsized.csv": "caption,length\nrises,24\nfalls,\n",
    "long.csv": "caption,length\n\nrises,24\nfalls,1000000\n",
    "foreign.txt": "rises\n\n急速に上昇する\n",
    "kind.json": '{"components": [{"kind": "wobble"}]}',
    "freq.json": '{"freq": "often", "components": []}',
    "nested.json": "[" * 200_000,
    "gaps.csv": "a\n1\nNA\n3\n",
}


@pytest.fixture
def failing_cli(cli, history):
    """A function that runs a command, asserts that it fails without side effects, and returns its one error line."""
    for name, text in INPUT_FILES.items():
        Path(name).write_bytes(text.encode())
    Path("directory.csv").mkdir()
    os.link("load.csv", "alias.csv")

    def run_failing_command(command: str) -> str:
        initial_files = sorted(os.listdir())
        status, stdout, stderr = cli(command)
        assert status and not stdout and stderr.count("\n") == 1 and sorted(os.listdir()) == initial_files
        return stderr

    return run_failing_command


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "COMMAND"),
        ("generate", "CAPTION --input"),
        ("generate ' '", "error: the caption is empty"),
        ("generate rises then falls", "quotation marks"),
        ("generate rises --unknown", "unrecognized arguments: --unknown (see"),
        ("generate rises --length 9.5", "--length: must be an integer of at least 2"),
        ("generate rises --guidance nan", "--guidance"),
        ("generate rises --samples 999999999999", "too large for memory"),
        ("generate rises --min 5 --max 1", "less than the maximum"),
        ("generate rises --start 2024-01-01", "--start and --freq"),
        ("generate rises --start 01/02/2024 --freq D", "--start"),
        ("generate rises --start '2024-01-01[No/Zone]' --freq D", "--start"),
        ("generate rises --start 2024-01-01 --freq often", "--freq"),
        ("generate rises --start 2024-01-01 --freq YS --length 16000", "last date"),
        ("generate rises --column load", "--known"),
        ("generate rises -o out.txt", "must end in"),
        ("generate rises --plot out.csv", "must end in"),
        ("generate rises -o directory.csv", "a directory"),
        ("generate rises -o load.csv/out.csv", "cannot write"),
        ("generate rises --known load.csv -o alias.csv", "the input file"),
        ("generate --input absent.txt", "absent.txt: No such file"),
        ("generate --input mixed.csv -o out.npy", "different lengths"),
        ("generate --input short.csv", "short.csv, line 4: the length must be an integer"),
        ("generate --input blank.csv", "blank.csv, line 3: the caption is empty"),
        ("generate --input unsized.csv", "line 3: the length is missing"),
        ("generate rises --spec kind.json", "not allowed with"),
        ("generate --spec absent.json", "absent.json: No such file"),
        ("generate --spec load.csv", "load.csv is not a valid specification"),
        ("generate --spec nested.json", "nested.json is not a valid specification"),
        ("generate --spec kind.json", "kind.json is not a valid specification: components[0]"),
        ("generate --spec freq.json", "freq.json is not a valid specification: freq='often'"),
        ("generate --spec kind.json --save-spec kind.json", "the input file"),
        ("generate rises --save-spec spec.txt", "must end in .json"),
        ("generate --input mixed.csv --save-spec spec.json", "takes one caption"),
        ("compose", "specify either"),
        ("compose 20 stable", "follows no caption"),
        ("compose stable:20", '"stable" 20'),
        ("compose stable 20 falls 1", "fragment 2: the length"),
        ("edit load.csv dips --span 0:5", "counted from 1"),
        ("edit load.csv dips --span 5:25", "has 24"),
        ("edit load.csv dips -o load.csv", "the input file"),
        ("edit load.csv dips --freq D", "--start and --freq"),
        ("edit gaps.csv dips", "line 3: a value is missing"),
        ("describe mixed.csv --id a", "--id"),
        ("describe load.csv --encoding hex", "not a text encoding"),
        ("describe '\x1b[2J\n.csv'", r"\x1b[2J .csv"),
    ],
)
def test_invalid_arguments_are_rejected_before_model_loads(failing_cli, monkeypatch, command, message):
    monkeypatch.setattr("t2sfast.Generator.from_pretrained", lambda *_, **__: pytest.fail("the model was loaded"))
    assert message in failing_cli(command)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("generate --input long.csv -o out.csv", "long.csv, line 4: the length"),
        ("generate --input foreign.txt", "foreign.txt, line 3: the caption is mostly outside"),
        (f"generate '{'up ' * 600}'", "error: the caption is longer than 512 tokens"),
        ("generate rises --model directory.csv", "cannot load the model"),
        ("generate rises --device gpu", "unknown device"),
    ],
    ids=lambda text: text[:30],
)
def test_model_errors_are_reported_on_one_line(failing_cli, command, message):
    assert message in failing_cli(command)


def test_version_option_prints_package_version(cli):
    assert cli("--version") == (0, f"t2sfast {version('t2sfast')}\n", "")


def test_broken_pipe_exits_141_without_output():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, "-m", "t2sfast", "generate", "rises", "--samples", "20"]
    process = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE, timeout=120)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (141, b"")


def test_command_preserves_host_garbage_collector_state(cli):
    freeze_count = gc.get_freeze_count()
    with pause_garbage_collection():
        assert cli("generate rises").status == 0
        assert not gc.isenabled()
    assert gc.isenabled() and gc.get_freeze_count() <= freeze_count


def test_help_errors_and_describe_do_not_import_torch(tmp_path, history):
    script = """
import contextlib, sys
from t2sfast.cli import main
with contextlib.suppress(SystemExit):
    main(["generate", "--help"])
assert not {"torch", "pandas", "numpy"} & set(sys.modules)
with contextlib.suppress(SystemExit):
    main(["generate", "rises", "--length", "x"])
assert main(["generate", "rises", "-o", "out.txt"]) == 1
assert main(["describe", sys.argv[1]]) == 0 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "load.csv"], check=True, timeout=120)
