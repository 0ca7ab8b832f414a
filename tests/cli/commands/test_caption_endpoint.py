import logging

import numpy as np
import pandas as pd
import pytest

from t2sfast import read_pairs
from tests.support.mock_endpoint import API_KEY, build_completion


@pytest.fixture
def command(cli, server):
    """A command line that captions 10 windows through `server`."""
    pd.DataFrame({"y": np.arange(120.0)}).to_csv("load.csv", index=False)
    return f"caption load.csv --lengths 12 -o p.parquet --endpoint {server.url} --llm tiny"


def test_window_without_valid_response_is_reported_and_retried_on_next_run(cli, server, command):
    server.override_response = lambda request: (
        (200, build_completion([""])) if "1: 24," in request["messages"][-1]["content"] else None
    )
    assert "1 windows got no usable reply" in cli(command).stderr and len(read_pairs("p.parquet")) == 9
    server.override_response, server.requests = lambda request: None, []
    assert cli(command).status == 0 and len(read_pairs("p.parquet")) == 10 and len(server.requests) == 1
    server.override_response = lambda request: (200, {})
    stderr = cli(f"{command} --llm other").stderr
    assert "no usable caption" in stderr and "--max-tokens" in stderr


def test_rejected_windows_end_neither_the_run_nor_a_resume(cli, server, command):
    server.override_response = lambda request: (
        (400, {"error": {"message": "prompt is flagged", "code": "content_filter"}})
        if request["messages"][-1]["content"].startswith("A series of 2 ")
        else None
    )
    for _ in range(2):
        status, _, stderr = cli(f"{command} --lengths 2,12 --split 100,0,0 --workers 1")
        assert status == 0 and "60 windows" in stderr and "prompt is flagged" in stderr
        assert len(read_pairs("p.parquet")) == 10


def test_token_limit_error_names_its_option(cli, server, command):
    server.override_response = lambda request: (200, build_completion([""], "length"))
    status, _, stderr = cli(f"{command} --max-completion-tokens 2000")
    assert status == 1 and "increase --max-completion-tokens 2000" in stderr
    assert {request["max_tokens"] for request, _ in server.requests} == {1024, 2000}


def test_pair_with_rejected_embedding_input_is_dropped(cli, server):
    columns = {"caption": ["rises fast", "spikes", "falls"], "series": ["1 2", "1 9", "2 1"], "split": "train"}
    pd.DataFrame(columns).to_csv("pairs.csv", index=False)
    server.override_response = lambda request: (400, {"error": "flagged"}) if "spikes" in request["input"] else None
    status, _, stderr = cli(f"caption pairs.csv --embed-only --endpoint {server.url} -o p.parquet")
    assert status == 0 and "1 pairs got no embedding" in stderr and "'spikes'" in stderr and "flagged" in stderr
    pairs = read_pairs("p.parquet")
    assert pairs.captions == ["rises fast", "falls"] and pairs.embeddings[:, 0].tolist() == [10, 5]


def test_resumed_run_does_not_repeat_cached_requests(cli, server, command, tmp_path):
    command += " --embed --similarity-model lengths"
    server.max_choices = 2
    server.override_response = lambda request: (402, {"error": "no credit"}) if len(server.requests) > 13 else None
    status, _, stderr = cli(command)
    assert status == 1 and "no credit" in stderr and not (tmp_path / "p.parquet").exists()
    server.override_response = lambda request: None
    assert cli(command).status == 0 and list(server.choice_counts.values()) == [5] * 10
    server.requests = []
    assert cli(command).status == 0 and not server.requests
    assert read_pairs("p.parquet").embeddings.shape == (10, 128)


def test_embed_only_requests_embeddings_for_official_checkpoints(cli, server):
    columns = {"caption": ["rises\nfast", "falls"], "series": ["1 2", "2 1"], "split": "train"}
    pd.DataFrame(columns).to_csv("pairs.csv", index=False)
    assert cli(f"caption pairs.csv --embed-only --endpoint {server.url} -o p.parquet").status == 0
    assert read_pairs("p.parquet").embeddings[:, 0].tolist() == [10, 5]
    ((request, _),) = server.requests
    assert request["input"] == ["rises fast", "falls"]
    assert (request["model"], request["dimensions"]) == ("text-embedding-3-large", 128)


def test_openai_environment_variables_are_not_sent_to_other_hosts(cli, server, command, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", API_KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {API_KEY}\napi-key: {API_KEY}")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert cli("caption load.csv --lengths 12 --stride 12 -o p.parquet").status == 0 and not server.requests
    assert cli(command).status == 0 and server.requests
    assert not any(API_KEY in str(headers) or "authorization" in headers for _, headers in server.requests)


def test_api_key_is_sent_but_never_logged_or_stored(cli, server, command, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("MY_KEY", API_KEY + "\n")
    caplog.set_level(logging.DEBUG)
    success = cli(f"{command} --key-env MY_KEY")
    assert success.status == 0 and server.requests[0][1]["authorization"] == f"Bearer {API_KEY}"
    assert API_KEY not in caplog.text + cli(f"{command} --key-env {API_KEY}").stderr
    server.override_response = lambda request: (401, {"error": {"message": f"bad key {API_KEY}"}})
    failure = cli(f"{command} --key-env MY_KEY --llm other")
    assert "401" in failure.stderr and API_KEY not in success.stderr + failure.stderr
    assert not any(API_KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
