import os
from pathlib import Path

import pytest

from t2sfast.cli.options import OUTPUT_SUFFIXES


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_every_accepted_suffix_is_written(cli, suffix):
    assert cli(f"generate rises -o out{suffix}") == (0, "", "") and Path(f"out{suffix}").stat().st_size


def test_output_files_are_valid_input_for_other_commands(cli):
    assert cli("generate rises --samples 2 --start 2024-01-01T09:00+01:00 --freq h -o a.parquet").status == 0
    assert cli("edit a.parquet 'a dip' --id 1_s2 -o b.csv") == (0, "", "")
    status, _, stderr = cli("describe b.csv")
    assert (status, stderr) == (0, "")


def test_interrupted_write_prints_nothing_and_preserves_existing_file(cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    Path("out.csv").write_text("old")
    monkeypatch.setattr("pyarrow.csv.write_csv", raise_interrupt)
    assert cli("generate rises -o out.csv") == (130, "", "")
    assert os.listdir() == ["out.csv"] and Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    "command",
    [
        "edit - 'a dip' -o in.csv",
        "generate --input - -o in.csv",
        "generate rises --known - -o in.csv",
        "generate rises -o in.csv",
        "compose --input - -o in.csv",
        "forecast - --horizon 2 -o in.csv",
        "caption - -o link.parquet",
        "evaluate - --report link.html",
    ],
)
def test_output_that_is_standard_input_is_refused(cli, monkeypatch, command):
    Path("in.csv").write_text("y\n1\n2\n3\n")
    for name in "link.parquet", "link.html":
        os.symlink("in.csv", name)
    with open("in.csv") as file:
        monkeypatch.setattr("sys.stdin", file)
        status, _, stderr = cli(command)
    assert status == 1 and "that is the input file" in stderr and Path("in.csv").read_text() == "y\n1\n2\n3\n"
