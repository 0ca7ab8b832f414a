"""A mock OpenAI-compatible server on the loopback interface."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-fake-key-for-this-test"
CANDIDATES = [
    "Bananas taste wonderful in winter.",
    "The series rises steadily.",
    "The series rises steadily and then falls.",
    "The series climbs and then falls.",
    "The line rises and then drops.",
]


def build_completion(texts, finish_reason="stop"):
    messages = ({"role": "assistant", "content": text} for text in texts)
    return {"choices": [{"message": message, "finish_reason": finish_reason} for message in messages]}


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((request, self.headers))
        status, response = self.server.override_response(request) or (200, self.server.build_response(request))
        body = (response if isinstance(response, str) else json.dumps(response)).encode()
        self.send_response(status)
        headers = {"content-type": "application/json", "content-length": len(body), "retry-after-ms": 1}
        for name, value in (headers | {"location": f"{self.server.url}/redirect"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    """`override_response(request)` returns a (status, response) pair, or None for the default response."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.max_choices = 5
        self.override_response = lambda request: None
        self.requests = []  # (body, headers) pairs
        self.choice_counts = Counter()  # by prompt

    def build_response(self, request):
        if "input" in request:  # each embedding encodes its text's length, and the list is in reverse index order
            embeddings = [[len(text)] + [30] * (request.get("dimensions", 2) - 1) for text in request["input"]]
            return {"data": [{"index": index, "embedding": row} for index, row in enumerate(embeddings)][::-1]}
        prompt, count = request["messages"][-1]["content"], min(request.get("n", 1), self.max_choices)
        self.choice_counts[prompt] += count
        return build_completion(CANDIDATES[self.choice_counts[prompt] - count : self.choice_counts[prompt]])


@contextmanager
def run_mock_server():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
