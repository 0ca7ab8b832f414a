import shlex
from functools import cache
from typing import NamedTuple

import pytest

from t2sfast.cli import main
from t2sfast.generator import Generator
from tests.support.mock_endpoint import run_mock_server

load_cached_generator = cache(Generator.from_pretrained)


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def generator() -> Generator:
    """The instance that commands run through `cli` use by default."""
    return load_cached_generator(None, None, "auto", "auto", revision=None)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("T2SFAST_TRACEBACK", raising=False)
    monkeypatch.setattr(Generator, "from_pretrained", load_cached_generator)

    def run_command(command: str) -> CommandResult:
        try:
            status = main(shlex.split(command))
        except SystemExit as error:
            status = error.code
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture
def history(tmp_path) -> list[float]:
    """The values of load.csv in `tmp_path`, which has hourly timestamps from 2024-01-01."""
    values = [50 + hour / 3 for hour in range(24)]
    rows = [f"2024-01-01 {hour:02}:00,{value!r}\n" for hour, value in enumerate(values)]
    (tmp_path / "load.csv").write_text("date,load\n" + "".join(rows))
    return values


@pytest.fixture
def server():
    pytest.importorskip("openai")
    with run_mock_server() as server:
        yield server
