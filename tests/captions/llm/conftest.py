import pytest

from t2sfast import Endpoint
from tests.support.mock_endpoint import run_mock_server


@pytest.fixture
def server():
    pytest.importorskip("openai")
    with run_mock_server() as server:
        yield server


@pytest.fixture
def endpoint(server):
    with Endpoint(server.url) as endpoint:
        yield endpoint
