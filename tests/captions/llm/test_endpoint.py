import traceback

import pytest

from t2sfast import Endpoint
from t2sfast.captions.llm.endpoint import BadRequestError
from t2sfast.utils.validation import RowError
from tests.support.mock_endpoint import API_KEY


def test_embed_rejects_wrong_dimension(server, endpoint):
    server.override_response = lambda request: (200, {"data": [{"embedding": [1, 2, 3]}]})
    with pytest.raises(ValueError, match="returned 3 dimensions"):
        endpoint.embed(["rises"])


def test_api_key_is_redacted_from_traceback(server):
    server.override_response = lambda request: (401, {"error": {"message": f"bad key {API_KEY}"}})
    with Endpoint(server.url, key=API_KEY) as endpoint, pytest.raises(RuntimeError) as exception_info:
        endpoint.embed(["rises"])
    assert API_KEY not in "".join(traceback.format_exception(exception_info.value))


def test_redirect_is_not_followed(server, endpoint):
    server.override_response = lambda request: (307, "")
    with pytest.raises(RuntimeError, match="307"):
        endpoint.embed(["rises"])
    assert len(server.requests) == 1


def test_embed_names_the_rejected_row_and_caches_the_others(server, endpoint):
    server.override_response = lambda request: (400, {"error": "flagged"}) if "rises 5" in request["input"] else None
    captions = [f"rises {row}" for row in range(8)]
    with pytest.raises(RowError, match=r"row 5: .*flagged"):
        endpoint.embed(captions)
    server.override_response, server.requests = lambda request: None, []
    assert endpoint.embed(captions).shape == (8, 128)
    assert [request["input"] for request, _ in server.requests] == [["rises 5"]]


def test_embed_stops_early_if_every_request_is_rejected(server, endpoint):
    server.override_response = lambda request: (400, {"error": "unknown model"})
    with pytest.raises(BadRequestError, match="unknown model"):
        endpoint.embed([f"rises {row}" for row in range(2000)])
    assert len(server.requests) <= 2 * endpoint.concurrency


def test_embed_omits_rejected_parameters(server, endpoint):
    def reject_optional_parameters(request):
        for name in request.keys() - {"model", "input"}:
            return 400, {"error": {"message": f"This model does not support specifying {name}.", "param": None}}
        return 200, {"data": [{"embedding": [1] * 128}]}

    server.override_response = reject_optional_parameters
    assert endpoint.embed("rises").shape == endpoint.embed("falls").shape == (1, 128)
    assert len(server.requests) == 3
