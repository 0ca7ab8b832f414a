import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast import Endpoint, Generator
from t2sfast.diffusion.solvers import SOLVERS
from t2sfast.generation import streaming
from t2sfast.generation.request import GenerationRequest
from t2sfast.models.t2s.config import PAPER_CONFIG
from tests.support.mock_endpoint import API_KEY
from tests.support.random_models import create_random_model


def parse_table(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype={"unique_id": str}, converters={"y": float})


def parse_values(text: str) -> np.ndarray:
    return np.array(text.split(), np.float32)


@pytest.fixture
def embedding_generator(tmp_path):
    """A generator that takes embeddings, saved in `tmp_path / "official"`."""
    config = replace(PAPER_CONFIG, dit=replace(PAPER_CONFIG.dit, width=32, depth=1, heads=1, hidden=32), steps=1)
    generator = Generator(create_random_model(config))
    generator.save_pretrained(tmp_path / "official")
    return generator


def test_piped_output_matches_library(cli, generator):
    status, stdout, stderr = cli("generate 'rises, then drops' --seed 3")
    assert (status, stderr) == (0, "")
    assert np.array_equal(parse_values(stdout), generator.generate("rises, then drops", 96, seed=3))


@pytest.mark.parametrize("solver", SOLVERS)
def test_sampler_options_are_forwarded(cli, generator, solver):
    stdout = cli(f"generate rises --length 9 --seed 3 --steps 2 --guidance 2 --solver {solver}").stdout
    expected = generator.generate("rises", 9, seed=3, steps=2, guidance=2, solver=solver)
    assert np.array_equal(parse_values(stdout), expected)


def test_input_file_produces_long_format_table(cli, generator):
    Path("in.csv").write_text('id,caption,length\nup,"rises, fast",3\ndown,falls,\n')
    frame = parse_table(cli("generate --input in.csv --length 2 --samples 2 --seed 1").stdout)
    assert frame.unique_id.tolist() == ["up_s1"] * 3 + ["up_s2"] * 3 + ["down_s1"] * 2 + ["down_s2"] * 2
    assert frame.step.tolist() == [1, 2, 3, 1, 2, 3, 1, 2, 1, 2]
    expected = generator.generate(["rises, fast", "falls"], [3, 2], samples=2, seed=1)
    assert np.array_equal(frame.y.to_numpy(np.float32), np.concatenate([row.ravel() for row in expected]))


def test_input_is_read_from_stdin(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"rises\nfalls\n")))
    assert cli("generate --input - --length 5 --samples 3 -o new/out.npy --plot out.png") == (0, "", "")
    assert np.load("new/out.npy").shape == (2, 3, 5)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_start_and_freq_add_timestamps(cli):
    frame = parse_table(cli("generate rises --length 3 --start 2024-01-31 --freq ME").stdout)
    assert frame.columns.tolist() == ["unique_id", "ds", "y"]
    assert frame.ds.tolist() == ["2024-01-31", "2024-02-29", "2024-03-31"]


@pytest.mark.parametrize("command", ["generate rises", "compose rises 20 falls 20"])
def test_unit_scale_output_is_mapped_to_bounds(cli, command):
    counts = np.array(cli(f"{command} --seed 0 --min 0 --max 100 --integer").stdout.split(), np.int64)
    assert counts.min() >= 0 and 10 < counts.max() <= 100


def test_explicit_scale_output_is_not_rescaled(cli, generator):
    stdout = cli("generate 'from 20 to 80' --seed 0 --min -1000 --max 1000").stdout
    assert np.array_equal(parse_values(stdout), generator.generate("from 20 to 80", 96, seed=0))


def test_states_values_matches_pipeline_result(generator):
    captions = ["rises", "from 20 to 80", "a spike at point 12", "around 1,500"]
    sampler = generator._resolve_sampler(None, None, None)
    request = GenerationRequest(generator._tokenize(captions), np.full(4, 24), *sampler, seed=0)
    scale_mask = generator.states_values(captions, 24)
    assert not scale_mask[0] and np.array_equal(scale_mask, generator._pipeline.run(request).has_explicit_scale)


def test_known_series_is_extended(cli, history):
    frame = parse_table(cli("generate 'a surge' --known load.csv --length 6 --max 55").stdout)
    assert frame.y[:24].tolist() == history and (frame.y[24:] <= 55).all()
    assert pd.DatetimeIndex(frame.ds).equals(pd.date_range("2024-01-01", periods=30, freq="h"))


def test_short_known_series_continues_on_calendar_of_table(cli):
    days = pd.bdate_range("2024-04-01", "2024-06-28")
    table = pd.DataFrame({"unique_id": "old", "ds": days, "y": np.linspace(40.5, 50.5, len(days))})
    pd.concat([table, table.tail(4).assign(unique_id="new")]).to_csv("long.csv", index=False)
    frame = parse_table(cli("generate rises --known long.csv --id new --length 2").stdout)
    assert pd.DatetimeIndex(frame.ds)[-2:].equals(pd.DatetimeIndex(["2024-07-01", "2024-07-02"]))


def test_missing_values_of_known_series_are_filled(cli):
    Path("gaps.csv").write_text("a,b\n1,10.1\n2,\n3,\n4,12.7\n")
    values = np.array(cli("generate rises --known gaps.csv --column b").stdout.split(), float)
    assert len(values) == 4 and np.isfinite(values).all() and values[[0, 3]].tolist() == [10.1, 12.7]
    _, stdout, stderr = cli("generate rises --known gaps.csv --column b --length 3")
    assert len(stdout.split()) == 7 and "2 missing values" in stderr


def test_captions_are_embedded_by_endpoint(cli, embedding_generator, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", API_KEY)
    model = Path("official").resolve()
    command = f"generate --model {model} --endpoint {server.url} --key-env MY_KEY --length 8 --seed 1"
    stdout = cli(f"{command} rises").stdout
    ((request, headers),) = server.requests
    assert (request["input"], headers["authorization"]) == (["rises"], f"Bearer {API_KEY}")
    with Endpoint(server.url) as endpoint:
        expected = embedding_generator.generate_from_embeddings(endpoint.embed("rises"), 8, steps=1, seed=1)[0]
    assert np.array_equal(parse_values(stdout), expected)

    monkeypatch.setattr(streaming, "MAX_CHUNK_SERIES", 4)
    Path("in.txt").write_text("rises\n" * 3)
    assert cli(f"{command} --input in.txt --samples 2 -o out.npy --min 10 --max 20").status == 0
    output = np.load("out.npy")
    assert output.shape == (3, 2, 8) and len(np.unique(output.reshape(6, 8), axis=0)) == 6 and output.min() >= 10


def test_endpoint_is_accepted_only_for_embedding_models(cli, embedding_generator, server):
    assert "has a caption encoder" in cli(f"generate rises --endpoint {server.url}").stderr and not server.requests
    assert "--endpoint" in cli(f"generate rises --model {Path('official').resolve()}").stderr
