import hashlib
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast.cli.bulk import runner
from t2sfast.cli.bulk.runner import DIGEST_ALIASES
from t2sfast.generation import streaming
from t2sfast.generator import Generator
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from tests.support.mock_mounts import simulate_mount_point

CAPTIONS = [f"rises from {row} to {50 + row}" for row in range(10)]
COMMAND = "generate --input in.txt --length 8 -o out.parquet"
SCRIPT_PREAMBLE = """
import os, signal, sys
from t2sfast.cli import main
from t2sfast.generation import streaming
streaming.MAX_CHUNK_SERIES = 3
"""


@dataclass
class ChunkSpy:
    first_rows: list[int] = field(default_factory=list)  # of the chunks generated since the last interrupt
    should_interrupt: bool = False  # raises KeyboardInterrupt once, at row 6


@pytest.fixture(autouse=True)
def caption_file(cli, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 3)
    Path("in.txt").write_text("\n".join(CAPTIONS))


@pytest.fixture
def chunk_spy(monkeypatch):
    spy, generate_chunk = ChunkSpy(), streaming.generate_chunk

    def record_chunk(generate, chunk, *args, **kwargs):
        if chunk.first_row >= 6 and spy.should_interrupt:
            spy.first_rows, spy.should_interrupt = [], False
            raise KeyboardInterrupt
        spy.first_rows.append(chunk.first_row)
        return generate_chunk(generate, chunk, *args, **kwargs)

    monkeypatch.setattr(streaming, "generate_chunk", record_chunk)
    return spy


@pytest.mark.parametrize(
    "arguments",
    ["-o out.parquet --samples 2 --start 2024-01-01 --freq h", "-o out.npy --samples 2", "-o out.csv --integer", ""],
)
def test_chunked_output_matches_single_batch(cli, monkeypatch, arguments):
    Path("in.txt").write_text("\n".join([*CAPTIONS, "from 1,000,000,000 to 1,000,000,010"]))
    results = []
    for chunk_size in (3, 100):
        monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", chunk_size)
        status, stdout, stderr = cli(f"generate --input in.txt --length 8 --seed 1 --precision fp32 {arguments}")
        assert (status, stderr) == (0, "") and len(os.listdir()) == 1 + bool(arguments)
        if "npy" in arguments:
            results.append(pd.DataFrame(np.load("out.npy").reshape(22, 8)))
        elif "parquet" in arguments:
            results.append(pd.read_parquet("out.parquet"))
        else:
            results.append(pd.read_csv("out.csv" if arguments else io.StringIO(stdout)))
        for path in Path().glob("out.*"):
            path.unlink()
    pd.testing.assert_frame_equal(*results, rtol=0, atol=1e-2)


def test_killed_run_resumes_with_stored_seed(cli, chunk_spy):
    script = """
generate_chunk = streaming.generate_chunk
def kill_at_row_6(generate, chunk, *args, **kwargs):
    if chunk.first_row == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return generate_chunk(generate, chunk, *args, **kwargs)
streaming.generate_chunk = kill_at_row_6
main(sys.argv[1:])
"""
    process = subprocess.run([sys.executable, "-c", SCRIPT_PREAMBLE + script, *COMMAND.split()], timeout=600)
    assert process.returncode == -signal.SIGKILL and not Path("out.parquet").exists()
    assert pd.read_parquet("out.parquet.parts").unique_id.unique().tolist() == list("123456")
    seed = json.loads(Path("out.parquet.parts/_run.json").read_text())["seed"]

    status, _, stderr = cli(COMMAND)
    assert status == 0 and "resuming: 6 of 10 rows" in stderr and chunk_spy.first_rows == [6, 9]
    assert sorted(os.listdir()) == ["in.txt", "out.parquet"]
    assert cli(f"generate --input in.txt --length 8 -o expected.parquet --seed {seed}").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.read_parquet("expected.parquet"))


@pytest.mark.parametrize("change", ["--seed 2", "--length 9", "--max 20", "--steps 1", "caption", "model"])
def test_changed_input_or_setting_invalidates_shards(cli, chunk_spy, monkeypatch, generator, change):
    monkeypatch.setattr(Generator, "from_pretrained", lambda *_, **__: generator)
    os.mkdir("model")
    shutil.copy(BUNDLED_DIRECTORY / "config.json", "model")
    chunk_spy.should_interrupt = True
    command = f"{COMMAND} --seed 1 --model model"
    assert cli(command).status == 130
    if change == "caption":
        Path("in.txt").write_text("\n".join(CAPTIONS).replace("from 4", "from 5"))
    elif change == "model":
        Path("model/config.json").write_text("{}")
    status, _, stderr = cli(f"{command} {change if change.startswith('--') else ''}")
    assert status == 0 and "another input, model or setting" in stderr
    assert chunk_spy.first_rows == ([3, 6, 9] if change == "caption" else [0, 3, 6, 9])


@pytest.mark.parametrize("name", ["caption_parser.PARSER_DIRECTORY", "texture_model.TEXTURE_DIRECTORY"])
def test_changed_parser_or_texture_weights_invalidate_shards(cli, chunk_spy, monkeypatch, name):
    chunk_spy.should_interrupt = True
    assert cli(COMMAND).status == 130
    os.mkdir("weights")
    Path("weights/config.json").write_text("{}")
    monkeypatch.setattr(f"t2sfast.models.t2s.{name}", Path("weights"))
    assert "2 parts from another input" in cli(COMMAND).stderr and chunk_spy.first_rows == [0, 3, 6, 9]


def test_shards_from_before_parser_are_resumed_with_note(cli, chunk_spy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(runner, "compute_spec_network_digests", lambda _: [])
        chunk_spy.should_interrupt = True
        assert cli(COMMAND).status == 130
    stderr = cli(f"{COMMAND} --explain").stderr
    assert "2 parts from a version without the caption parser" in stderr and "another input" not in stderr
    assert chunk_spy.first_rows == [6, 9] and sorted(os.listdir()) == ["in.txt", "out.parquet"]


def test_bundled_config_has_format_1_digest_alias():
    assert hashlib.sha256((BUNDLED_DIRECTORY / "config.json").read_bytes()).hexdigest() in DIGEST_ALIASES


def test_error_in_last_chunk_reports_line_and_preserves_output_and_shards(cli, chunk_spy):
    Path("out.parquet").write_text("old")
    Path("in.txt").write_text("\n".join([*CAPTIONS, "", "急速に上昇する"]), encoding="utf-8")
    status, _, stderr = cli(COMMAND)
    assert status == 1 and "in.txt, line 12: the caption" in stderr and Path("out.parquet").read_text() == "old"
    Path("in.txt").write_text("\n".join(CAPTIONS))
    assert cli(f"{COMMAND} --plot out.svg").status == 0 and chunk_spy.first_rows == [0, 3, 6, 9, 9]


def test_shard_directory_with_unrelated_files_is_rejected(cli):
    os.mkdir("out.parquet.parts")
    Path("out.parquet.parts/notes.txt").write_text("unrelated")
    status, _, stderr = cli(COMMAND)
    assert status == 1 and "contains other files" in stderr and os.listdir("out.parquet.parts") == ["notes.txt"]


def test_hidden_files_in_shard_directory_are_kept(cli):
    os.makedirs("out.parquet.parts/.git")
    Path("out.parquet.parts/.notes").write_text("unrelated")
    assert cli(COMMAND).status == 0 and sorted(os.listdir("out.parquet.parts")) == [".git", ".notes"]


def test_temporary_files_of_earlier_version_are_removed(cli):
    os.makedirs("out.parquet.parts/._joined.parquet.a1b2_c3d")
    Path("out.parquet.parts/_joined.parquet").touch()
    assert cli(COMMAND).status == 0 and not Path("out.parquet.parts").exists()


@pytest.mark.parametrize("has_read_only_parent", [False, True])
def test_second_run_to_same_output_is_refused(cli, monkeypatch, tmp_path, has_read_only_parent):
    (output_path := tmp_path / "out.parquet").touch()
    if has_read_only_parent:
        simulate_mount_point(monkeypatch, output_path, has_read_only_parent)
    second_results, generate_chunk = [], streaming.generate_chunk

    def start_second_run(generate, chunk, *args, **kwargs):
        if chunk.first_row == 6 and chunk.lengths[0] == 8:
            second_results.append(cli(f"{COMMAND} --length 9"))
        return generate_chunk(generate, chunk, *args, **kwargs)

    monkeypatch.setattr(streaming, "generate_chunk", start_second_run)
    assert cli(COMMAND).status == 0 and len(pd.read_parquet(output_path)) == 80
    assert second_results[0].status == 1 and "another run is writing out.parquet" in second_results[0].stderr
    assert sorted(os.listdir()) == ["in.txt", "out.parquet"]


def test_revision_is_used_for_model_and_shard_names(cli, monkeypatch):
    revisions = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda _, revision, **__: revisions.append(revision) or BUNDLED_DIRECTORY
    )
    assert cli(f"{COMMAND} --model acme/gen --revision v2").status == 0 and revisions == ["v2", "v2"]


def test_distributed_resume_matches_single_process(cli, chunk_spy):
    Path("in.txt").write_text("\n".join(CAPTIONS * 2))
    chunk_spy.should_interrupt = True
    assert cli(COMMAND).status == 130
    shutil.copytree("out.parquet.parts", "expected.parquet.parts")
    assert cli(COMMAND.replace("out.", "expected.")).status == 0

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    Path("run.py").write_text(SCRIPT_PREAMBLE + "sys.exit(main())")
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} run.py"
    subprocess.run([sys.executable, *launcher.split(), *COMMAND.split()], check=True, timeout=600)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.read_parquet("expected.parquet"))
    assert not Path("out.parquet.parts").exists()


def test_onnx_export_is_loaded_with_onnx_generator(cli, generator, monkeypatch):
    directories = []
    deploy = pytest.importorskip("t2sfast.deploy", exc_type=ImportError)
    monkeypatch.setattr(deploy, "OnnxGenerator", lambda directory, *_, **__: directories.append(directory) or generator)
    os.mkdir("deployed")
    Path("deployed/model.onnx").touch()
    assert cli(f"{COMMAND} --model deployed").status == 0 and directories == ["deployed"]
    assert "do not apply" in cli(f"{COMMAND} --model deployed --precision bf16").stderr
