import threading

import numpy as np
import pytest

from t2sfast import Endpoint, LLMCaptioner
from t2sfast.captions.llm.endpoint import BadRequestError
from tests.support.mock_endpoint import CANDIDATES, build_completion

SERIES = [np.arange(12.0) + offset for offset in range(3)]
MANY_SERIES = [np.arange(12.0) + 1000 + offset for offset in range(60)]
CAPTION, REASONING = "The series rises steadily.", "The first value is low. The last value is high."


def build_choice_response(content, finish_reason="stop", **fields):
    return 200, {"choices": [{"message": {"content": content, **fields}, "finish_reason": finish_reason}] * 5}


def build_error_response(message, **fields):
    return 400, {"error": {"message": message, **fields}}


@pytest.mark.parametrize("max_choices", [5, 1])
def test_selects_medoid_of_five_candidates_even_if_server_ignores_n(server, endpoint, max_choices):
    server.max_choices = max_choices
    assert LLMCaptioner(endpoint, "tiny", max_tokens=50)(SERIES) == [CANDIDATES[2]] * 3
    assert list(server.choice_counts.values()) == [5] * 3
    request = server.requests[0][0]
    assert "25 words" in request["messages"][0]["content"] and "temperature" not in request
    assert sum(message["role"] == "assistant" for message in request["messages"]) == 3


def test_similarity_model_ranks_candidates_by_endpoint_embeddings(endpoint):
    assert LLMCaptioner(endpoint, "tiny", similarity_model="lengths")(SERIES[:1]) == [CANDIDATES[3]]


def test_falls_back_when_server_rejects_n_or_max_tokens(server, endpoint):
    def reject_parameters(request):
        if "max_tokens" in request or "n" in request:
            return 400, {"error": {"message": "use max_completion_tokens" if "max_tokens" in request else "no n"}}

    server.override_response = reject_parameters
    assert LLMCaptioner(endpoint, "tiny")(SERIES) == [CANDIDATES[2]] * 3
    assert server.requests[-1][0]["max_completion_tokens"] == 1024


def test_requests_are_concurrent(server, endpoint):
    barrier = threading.Barrier(3)

    def wait_for_barrier(request):
        barrier.wait(120)

    server.override_response = wait_for_barrier
    assert all(LLMCaptioner(endpoint, "tiny")(SERIES)) and not barrier.broken


@pytest.mark.parametrize(
    "response",
    [
        (429, {}),
        (503, "busy"),
        (200, "<html>"),
        (200, []),
        (200, {"choices": [None, {"message": None}]}),
        (200, build_completion(["", None, "...", '{"error": "no luck"}', "<think>Let me see."])),
    ],
)
def test_invalid_responses_are_retried(server, endpoint, response):
    server.override_response = lambda request: response if len(server.requests) in (1, 2, 4) else None
    assert LLMCaptioner(endpoint, "tiny", similarity_model="lengths")(SERIES[:1]) == [CANDIDATES[3]]


def test_truncated_sentence_is_dropped(server, endpoint):
    completion = build_completion(["**Caption:** It rises to 1.5.\nIt then falls to 0."], "length")
    server.override_response = lambda request: (200, completion)
    assert LLMCaptioner(endpoint, "tiny")(SERIES[:1]) == ["It rises to 1.5."]


@pytest.mark.parametrize(
    "response",
    [
        build_choice_response("The series rises. It then falls.", "content_filter"),
        build_choice_response("The series rises.", "abort"),
        build_choice_response("That request is not allowed.", refusal="That request is not allowed."),
        build_choice_response([{"type": "refusal", "refusal": "That request is not allowed."}]),
        build_choice_response("I'm sorry, but I can't help with that."),
        build_choice_response(f"{REASONING}</think>"),
        build_choice_response(f"<think>{REASONING}"),
        build_choice_response(REASONING * 100, "length"),
        build_choice_response("Okay, let me look at the values. The first is", "length"),
        build_choice_response(REASONING, "length", reasoning_content=REASONING),
        build_choice_response(None, reasoning=REASONING),
    ],
)
def test_filtered_refused_or_reasoning_only_response_is_not_a_caption(server, endpoint, response):
    server.override_response = lambda request: response
    assert LLMCaptioner(endpoint, "tiny")(SERIES[:1]) == [None]


@pytest.mark.parametrize(
    "content",
    [
        f"<think>{REASONING}</think>{CAPTION}",
        f"{REASONING}\n</think>\n\n{CAPTION}",
        f"{REASONING}</think>{REASONING}</THINKING><answer>{CAPTION}</answer>",
        f"[THINK]{REASONING}[/THINK]{CAPTION}",
        f"<|channel|>analysis<|message|>{REASONING}<|end|><|start|>assistant<|channel|>final<|message|>{CAPTION}",
        [{"type": "thinking", "text": REASONING}, {"type": "text", "text": CAPTION}],
    ],
)
def test_reasoning_is_removed(server, endpoint, content):
    server.override_response = lambda request: build_choice_response(content)
    assert LLMCaptioner(endpoint, "tiny")(SERIES[:1]) == [CAPTION]


@pytest.mark.parametrize(
    "caption",
    ["Wait times rise steadily.", "The user count falls to 3", "Phase I cannot be seen in the noise.", "It is OK."],
)
def test_caption_that_resembles_reasoning_or_a_refusal_is_kept(server, endpoint, caption):
    server.override_response = lambda request: build_choice_response(caption, None, refusal=None)
    assert LLMCaptioner(endpoint, "tiny")(SERIES[:1]) == [caption]


def test_max_tokens_limits_the_caption(server, endpoint):
    server.override_response = lambda request: build_choice_response(f"{CAPTION} " * 200)
    assert LLMCaptioner(endpoint, "tiny", max_tokens=16)(SERIES[:1]) == [" ".join([CAPTION] * 3)]


@pytest.mark.parametrize("server_limit", [4096, 100_000])
def test_reasoning_model_works_by_default(server, endpoint, server_limit):
    def simulate_reasoning_model(request):
        for name in request.keys() & {"max_tokens", "temperature", "n"}:
            return build_error_response("Unsupported parameter", param=name, code="unsupported_parameter")
        if request.get("max_completion_tokens", 0) > server_limit:
            return build_error_response("This model's maximum context length is 4096 tokens")
        if request.get("max_completion_tokens", server_limit) < 3000:
            return build_choice_response("", "length")

    server.override_response = simulate_reasoning_model
    captioner = LLMCaptioner(endpoint, "tiny")
    assert captioner(SERIES[:1]) == [CANDIDATES[2]]
    server.requests = []
    assert captioner(SERIES[1:]) == [CANDIDATES[2]] * 2 and len(server.requests) == 10


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (build_choice_response("", "length"), "increase max_completion_tokens"),
        (build_choice_response(""), "empty"),
        (build_choice_response(CAPTION, "content_filter"), "content_filter"),
        (build_error_response("credit balance is too low"), "credit balance is too low"),
    ],
)
def test_failure_of_every_request_stops_early(server, response, expected_message):
    with Endpoint(server.url, concurrency=1) as endpoint:
        captioner = LLMCaptioner(endpoint, "tiny")
        assert all(captioner(SERIES[:1]))
        server.override_response = lambda request: response
        with pytest.raises((RuntimeError, ValueError), match=expected_message):
            captioner(MANY_SERIES)
    assert len(server.requests) < 40


def test_rejection_of_every_request_raises_for_a_single_series(server, endpoint):
    server.override_response = lambda request: build_error_response("unknown model")
    with pytest.raises(BadRequestError, match="unknown model"):
        LLMCaptioner(endpoint, "tiny")(SERIES[:1])


def test_consecutive_rejected_series_affect_no_other_series(server, endpoint):
    server.override_response = lambda request: (
        build_error_response("flagged") if "points. 1: 10" in request["messages"][-1]["content"] else None
    )
    captioner = LLMCaptioner(endpoint, "tiny")
    assert captioner(MANY_SERIES[:20]) == [None] * 20 and "flagged" in captioner.last_failure
    server.requests = []
    assert captioner(SERIES) == [CANDIDATES[2]] * 3
    assert [(request["n"], request["max_tokens"]) for request, _ in server.requests] == [(5, 1024)] * 3


def test_series_is_dropped_if_similarity_model_rejects_its_candidates(server, endpoint):
    def reject_flagged_input(request):
        if "input" in request:
            return build_error_response("flagged") if REASONING in request["input"] else None
        return build_choice_response(REASONING) if "1: 0, 2: 1," in request["messages"][-1]["content"] else None

    server.override_response = reject_flagged_input
    assert LLMCaptioner(endpoint, "tiny", similarity_model="lengths")(SERIES) == [None, CANDIDATES[3], CANDIDATES[3]]


@pytest.mark.parametrize(
    ("cached_texts", "expected_caption", "expected_request_count"),
    [
        (CANDIDATES, CANDIDATES[2], 0),
        ([f"{REASONING} </think> {CAPTION}"] * 5, CAPTION, 0),
        (["The series rises and then fa"] * 4 + [CAPTION], CAPTION, 0),
        ([f"{REASONING} </think>"] * 5, CANDIDATES[2], 1),
        (["Okay, the user wants a caption."] * 5, CANDIDATES[2], 1),
        (["I cannot help with that request."] * 5, CANDIDATES[2], 1),
        (["The series rises to a"] * 5, CANDIDATES[2], 1),
    ],
)
def test_cache_entries_of_the_release_are_revalidated(
    server, endpoint, cached_texts, expected_caption, expected_request_count
):
    with Endpoint(server.url) as other_endpoint:
        LLMCaptioner(other_endpoint, "tiny")(SERIES[:1])
    request = {"model": "tiny", "messages": server.requests.pop()[0]["messages"], "temperature": 1}
    server.choice_counts.clear()
    endpoint.response_cache.put([server.url, request, 160], [cached_texts, 0])
    assert LLMCaptioner(endpoint, "tiny")(SERIES[:1]) == [expected_caption]
    assert len(server.requests) == expected_request_count
