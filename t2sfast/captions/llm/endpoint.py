"""Client for an OpenAI-compatible server. This is the only module that sends data over the network."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np

from t2sfast.captions.llm.response_cache import ResponseCache
from t2sfast.data.messages import Message, Option
from t2sfast.utils.validation import RowError, to_list, validate_caption, validate_integer

OFFICIAL_EMBEDDING_MODEL, OFFICIAL_EMBEDDING_DIM = "text-embedding-3-large", 128  # input of the official checkpoints
MAX_RETRIES = 5  # by the openai client, after a connection error, a rate limit or a server error
MAX_ATTEMPTS = 3  # limit on empty or malformed responses to one request
TIMEOUT_SECONDS = 1200.0  # a local model can take this long to reason
EMBEDDING_BATCH_SIZE = 64
PROBE_CAPTION = "The series rises."
ALLOWED_HEADER_PREFIXES = ("host", "accept", "connection", "content-", "user-agent", "x-stainless-")


class BadRequestError(ValueError):
    """The server rejected the request with status 400, 413 or 422. `param` and `code` are the response's fields."""

    def __init__(self, message: str, param: object = None, code: str | None = None, body: str = "") -> None:
        super().__init__(message)
        self.param, self.code, self._body = param, code, body

    def names_parameter(self, name: str) -> bool:
        """Return whether `param` is `name`. Many servers do not set `param`; then the response body is searched."""
        return self.param == name if self.param else name in self._body


class Endpoint:
    """A connection to an OpenAI-compatible server. Use it as a context manager.

    Args:
        url: The base URL, such as "http://localhost:8080/v1".
        key: The API key. Default: OPENAI_API_KEY if the host is https://api.openai.com, and otherwise no key.
        concurrency: The maximum number of concurrent requests, from 1 to 1,000. Default: 8.
        journal: The path of a SQLite file that caches responses across runs. Default: None, for an in-memory cache.
    """

    def __init__(
        self, url: str, *, key: str | None = None, concurrency: int = 8, journal: str | os.PathLike[str] | None = None
    ) -> None:
        try:
            import openai
        except ImportError:
            raise ImportError('an endpoint needs the openai package: pip install "t2sfast[llm]"') from None
        parsed_url = urlsplit(url)
        if (
            parsed_url.scheme not in ("http", "https")
            or not parsed_url.hostname
            or "@" in parsed_url.netloc
            or parsed_url.query
        ):
            raise ValueError("the endpoint must be a URL like http://localhost:8080/v1, with no password or query")
        self.url, self.concurrency = url.rstrip("/"), validate_integer(concurrency, "concurrency", 1, 1000)
        self._is_openai = (parsed_url.scheme, parsed_url.netloc) == ("https", "api.openai.com")
        self._key = (key or (os.environ.get("OPENAI_API_KEY", "") if self._is_openai else "")).strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise ValueError("the API key must be printable ASCII without spaces")
        http_client = openai.DefaultHttpxClient(
            follow_redirects=False,  # data must reach only the host in `url`
            trust_env=not re.fullmatch(r"localhost|127\.[\d.]+|::1", parsed_url.hostname),  # no proxy for loopback
            event_hooks={"request": [self._sanitize_headers]},
        )
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key="unused",
            http_client=http_client,
            max_retries=MAX_RETRIES,
            timeout=TIMEOUT_SECONDS,
        )
        self.response_cache = ResponseCache(None if journal is None else Path(journal).expanduser())
        self._cancel_event = threading.Event()
        self._fixed_dimension_models: set[str] = set()  # embedding models that reject `dimensions`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
        self.response_cache.close()

    def _sanitize_headers(self, request: Any) -> None:
        """Set the authorization header; drop headers from OPENAI_* variables unless the host is OpenAI's."""
        for name in list(request.headers):
            if name == "authorization" or not (self._is_openai or name.startswith(ALLOWED_HEADER_PREFIXES)):
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _redact_key(self, text: str) -> str:
        return text.replace(self._key, "***") if self._key else text

    def post_request(self, path: str, request: dict[str, Any]) -> Any:
        """Post `request` to `path` under the base URL. Return the parsed JSON response, or None if it is malformed."""
        import openai

        if self._cancel_event.is_set():
            raise InterruptedError
        endpoint_error: Exception
        try:
            return json.loads(self._client.post(path, body=request, cast_to=str))
        except json.JSONDecodeError:
            return None
        except openai.APIStatusError as error:
            status, body = error.status_code, self._redact_key(str(error.body or ""))
            hint = Message("; set the API key with ", Option("key")) if status in (401, 403) else ""
            message = Message(f"{self.url} returned status {status}: {body:.300}", hint)
            endpoint_error = (
                BadRequestError(message, error.param, error.code, body)
                if status in (400, 413, 422)
                else RuntimeError(message)
            )
        except openai.APIError as error:
            endpoint_error = ConnectionError(
                f"cannot connect to {self.url}: {self._redact_key(str(error.__cause__ or error))}"
            )
        # Raised outside the handler so that __context__ omits the client's exception, which may contain the key.
        raise endpoint_error

    def _post_embedding_request(self, texts: Sequence[str], model: str, dimensions: int | None) -> Any:
        request = {"model": model, "input": list(texts)}
        if dimensions and model not in self._fixed_dimension_models:
            try:
                return self.post_request("/embeddings", {**request, "dimensions": dimensions})
            except BadRequestError as error:
                if not error.names_parameter("dimensions"):
                    raise
                self._fixed_dimension_models.add(model)
        return self.post_request("/embeddings", request)

    def request_embeddings(self, texts: Sequence[str], model: str, dimensions: int | None = None) -> np.ndarray:
        """Return `model`'s uncached embeddings of `texts`, of size `dimensions` (default: the model's size)."""
        for _ in range(MAX_ATTEMPTS):
            response = self._post_embedding_request(texts, model, dimensions)
            try:
                items = sorted(response["data"], key=lambda item: item.get("index", 0))
                matrix = np.array([item["embedding"] for item in items], np.float32)
            except (KeyError, TypeError, ValueError, AttributeError):
                continue
            if matrix.ndim == 2 and len(matrix) == len(texts) and np.isfinite(matrix).all() and matrix.any(1).all():
                if dimensions and matrix.shape[1] != dimensions:
                    raise ValueError(
                        f"{model} at {self.url} returned {matrix.shape[1]} dimensions, expected {dimensions}; "
                        "use a model that supports the dimensions parameter"
                    )
                return matrix
        raise RuntimeError(f"{self.url} returned no usable embeddings from {model} in {MAX_ATTEMPTS} attempts")

    def map_concurrently[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map in threads. An error or interrupt cancels pending requests; those in flight finish and are cached."""
        errors: list[Exception] = []

        def run_task(item: Item) -> Result:
            try:
                return function(item)
            except Exception as error:
                errors.append(error)
                self._cancel_event.set()
                raise errors[0] from None

        self._cancel_event.clear()
        try:
            with ThreadPoolExecutor(self.concurrency) as pool:
                try:
                    return list(pool.map(run_task, items))
                finally:
                    self._cancel_event.set()
        finally:
            self._cancel_event.clear()

    def embed(self, captions: Iterable[str], model: str = OFFICIAL_EMBEDDING_MODEL) -> np.ndarray:
        """Embed captions for `Generator.generate_from_embeddings`.

        Args:
            captions: One caption, or a sequence of n.
            model: The embedding model. Default: "text-embedding-3-large", which the official checkpoints require.

        Returns:
            A float32 array of shape (n, 128).

        Raises:
            RowError: The server rejects a caption. The other embeddings are cached.
        """
        embeddings, errors_by_row = self.embed_accepted(captions, model)
        if errors_by_row:
            raise RowError(*min(errors_by_row.items()))
        return embeddings

    def embed_accepted(self, captions: Iterable[str], model: str) -> tuple[np.ndarray, dict[int, str]]:
        """Return `model`'s embeddings of the `captions` that the server accepts, and its error for each other row."""
        caption_list = [captions] if isinstance(captions, str) else to_list(captions, "captions")
        texts = [validate_caption(caption, row).replace("\n", " ") for row, caption in enumerate(caption_list)]
        uncached_texts = [
            text for text in dict.fromkeys(texts) if self.response_cache.get([self.url, model, text]) is None
        ]
        errors_by_text: dict[str, str] = {}

        def fetch_batch(batch: Sequence[str], should_probe: bool = True) -> None:
            try:
                vectors = self.request_embeddings(batch, model, OFFICIAL_EMBEDDING_DIM)
            except BadRequestError as error:
                if should_probe:  # raises if the server rejects every input
                    self.request_embeddings([PROBE_CAPTION], model, OFFICIAL_EMBEDDING_DIM)
                if len(batch) == 1:
                    errors_by_text[batch[0]] = str(error)
                else:
                    fetch_batch(batch[: len(batch) // 2], should_probe=False)
                    fetch_batch(batch[len(batch) // 2 :], should_probe=False)
            else:
                for text, vector in zip(batch, vectors, strict=True):
                    self.response_cache.put([self.url, model, text], vector.tobytes().hex())

        self.map_concurrently(fetch_batch, batched(uncached_texts, EMBEDDING_BATCH_SIZE))
        data = bytearray().join(
            bytes.fromhex(self.response_cache.get([self.url, model, text]))
            for text in texts
            if text not in errors_by_text
        )
        errors_by_row = {row: errors_by_text[text] for row, text in enumerate(texts) if text in errors_by_text}
        return np.frombuffer(data, np.float32).reshape(-1, OFFICIAL_EMBEDDING_DIM), errors_by_row
