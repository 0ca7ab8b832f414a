"""The T2S paper's captioner: few-shot prompting of an LLM for five candidates, of which the medoid is selected."""

import re
import threading
from collections.abc import Sequence
from contextlib import closing
from itertools import takewhile
from typing import Any

import numpy as np

from t2sfast.captions.llm.chat_model import INITIAL_TOKEN_LIMIT, ChatModel
from t2sfast.captions.llm.completions import Completion, classify_non_answer, extract_answer
from t2sfast.captions.llm.endpoint import MAX_ATTEMPTS, BadRequestError, Endpoint
from t2sfast.captions.llm.response_cache import ResponseCache
from t2sfast.captions.vocabulary import embed_bag_of_words, is_valid_caption
from t2sfast.data.messages import Message, Option
from t2sfast.tokenization.tokenizer import MAX_TOKENS
from t2sfast.utils.validation import to_series, validate_caption, validate_integer

CANDIDATE_COUNT = 5
MAX_CONSECUTIVE_FAILURES = 8  # series without a caption, after which the endpoint is probed
MAX_PROMPT_POINTS = 256  # a longer series is reduced to its endpoints and the extremes of 127 blocks
SYSTEM_PROMPT = (
    "You write captions for time series. Describe the series in order of time, in one paragraph of plain English of "
    "at most {words} words: its trend, turning points, highest and lowest values, and any cycles, spikes or noise. "
    "Count points from 1. Reply with the caption alone."
)
DEFAULT_EXAMPLES = (
    (
        "The series starts at 12.1 and climbs steadily to a peak of 18.4 at point 8. It then falls sharply to a low "
        "of 9.6 at point 11 and recovers a little to end at 10.8.",
        (12.1, 12.9, 14, 14.8, 15.9, 16.7, 17.8, 18.4, 15.2, 11.3, 9.6, 10.8),
    ),
    (
        "The series holds near 40 with slight noise, spikes to 95 at point 6, and returns at once to about 41, where "
        "it stays to the end.",
        (40, 41, 39, 40, 42, 95, 43, 41, 40, 42, 41, 41),
    ),
    (
        "The series swings in a regular cycle of 4 points, first peaking at 0.82 at point 2, while its level drifts "
        "down to a low of 0.21 at the end.",
        (0.6, 0.82, 0.57, 0.33, 0.55, 0.76, 0.51, 0.27, 0.49, 0.7, 0.45, 0.21),
    ),
)


class NoCaptionError(RuntimeError):
    """A completion, or every completion for a series, has no usable caption."""


class TokenLimitError(NoCaptionError):
    """The token limit of the request was reached before the caption."""


def _format_series(values: np.ndarray) -> str:
    indices: Sequence[int] = range(len(values))
    if len(values) > MAX_PROMPT_POINTS:
        blocks = np.array_split(np.arange(len(values)), MAX_PROMPT_POINTS // 2 - 1)
        extremes = (
            int(block[arg_extreme(values[block])]) for block in blocks for arg_extreme in (np.argmin, np.argmax)
        )
        indices = sorted({0, len(values) - 1, *extremes})
    magnitude, value_range = np.abs(values).max(), np.ptp(values)
    significant_digits = 6 if not value_range else int(min(17, 5 + np.log10(magnitude / value_range)))
    points = ", ".join(f"{point + 1}: {float(f'{values[point]:.{significant_digits}g}'):.15g}" for point in indices)
    return f"A series of {len(values)} points{', of which some are shown' * (len(indices) < len(values))}. {points}"


def _is_usable_caption(text: str) -> bool:
    return " " in text and text[0] not in "{[" and not classify_non_answer(text) and is_valid_caption(text)


def _estimate_token_count(text: str) -> int:
    """Count words and punctuation marks, since the model's tokenizer is unknown."""
    return len(re.findall(r"\w+|[^\w\s]+", text))


def _truncate_to_sentences(text: str, max_tokens: int) -> str:
    """Return the longest prefix of `text` that ends with a complete sentence and has at most `max_tokens` tokens."""
    prefixes = (text[: match.end()] for match in re.finditer(r"[.!?](?= )|\D[.!?]$", text))
    return max(takewhile(lambda prefix: _estimate_token_count(prefix) <= max_tokens, prefixes), key=len, default="")


def find_medoid(vectors: np.ndarray) -> int:
    """Return the index of the row with the highest mean cosine similarity to the others."""
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return int((unit_vectors @ unit_vectors.sum(0)).argmax())


class LLMCaptioner:
    """Caption series with a chat model. Calling it on n series returns n captions, with None for each failure.

    The call raises if the endpoint fails regardless of the series. `last_failure` describes the latest failure.

    Args:
        endpoint: The server.
        model: The name of the chat model, such as "gpt-4o-mini".
        examples: Few-shot (caption, series) pairs, each series of shape (length,). Default: three built-in pairs.
        max_tokens: The token limit of a caption, from 16 to 512. Default: 160.
        max_completion_tokens: The token limit of a completion, including reasoning; at least 1,024. Default: 16,384.
        similarity_model: The endpoint's embedding model for comparing candidates. Default: None, for the bundled
            word vectors.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        *,
        examples: Sequence[tuple[str, Any]] = DEFAULT_EXAMPLES,
        max_tokens: int = 160,
        max_completion_tokens: int = 16_384,
        similarity_model: str | None = None,
    ) -> None:
        self.endpoint, self._similarity_model = endpoint, similarity_model
        max_token_limit = validate_integer(max_completion_tokens, "max_completion_tokens", INITIAL_TOKEN_LIMIT)
        self._model = ChatModel(endpoint, model, max_token_limit)
        self._max_tokens = validate_integer(max_tokens, "max_tokens", 16, MAX_TOKENS)
        self._prefix_messages = [{"role": "system", "content": SYSTEM_PROMPT.format(words=self._max_tokens // 2)}]
        for row, (caption, series) in enumerate(examples):
            self._prefix_messages.append({"role": "user", "content": _format_series(to_series(series, "an example"))})
            self._prefix_messages.append({"role": "assistant", "content": validate_caption(caption, row)})
        self.last_failure, self._has_succeeded = "", False
        self._consecutive_failure_count, self._failure_lock = 0, threading.Lock()

    def __call__(self, series: Sequence[np.ndarray]) -> list[str | None]:
        prompts = [_format_series(to_series(values, "series")) for values in series]
        unique_prompts = list(dict.fromkeys(prompts))
        captions = dict(
            zip(unique_prompts, self.endpoint.map_concurrently(self._try_write_caption, unique_prompts), strict=True)
        )
        return [captions[prompt] for prompt in prompts]

    def _try_write_caption(self, prompt: str) -> str | None:
        try:
            caption = self._write_caption(prompt, self.endpoint.response_cache)
        except (BadRequestError, NoCaptionError) as error:
            with self._failure_lock:  # held during the probe, which pauses the other failing workers
                self.last_failure = error.args[0]
                self._consecutive_failure_count += 1
                is_initial_rejection = isinstance(error, BadRequestError) and not self._has_succeeded
                if is_initial_rejection or self._consecutive_failure_count == MAX_CONSECUTIVE_FAILURES:
                    self._consecutive_failure_count = 0
                    if isinstance(error, TokenLimitError):  # the short probe series may need less reasoning
                        raise
                    self._probe_endpoint()
            return None
        self._consecutive_failure_count, self._has_succeeded = 0, True
        return caption

    def _probe_endpoint(self) -> None:
        """Caption a short random walk, bypassing the cache. An error shows that the endpoint is at fault."""
        with closing(ResponseCache(None)) as cache:
            self._write_caption(_format_series(np.random.default_rng().normal(size=12).cumsum()), cache)
        self._has_succeeded = True

    def _extract_caption(self, completion: Completion) -> str:
        text, is_truncated, abort_reason = completion
        is_too_long = _estimate_token_count(text) > self._max_tokens
        non_answer_kind = abort_reason or classify_non_answer(text)
        if is_truncated or is_too_long:
            text = _truncate_to_sentences(text, self._max_tokens)
        # A long truncated text may be reasoning with no opening tag, cut before its closing tag.
        if (is_truncated and is_too_long) or non_answer_kind == "reasoning" or not _is_usable_caption(text):
            summary = f"{self.endpoint.url} returned no usable caption"
            if is_truncated:
                limit_option = Option("max_completion_tokens", self._model.max_token_limit)
                raise TokenLimitError(
                    Message(summary, " before the token limit; increase ", limit_option, " or the context size")
                )
            if non_answer_kind:
                raise NoCaptionError(f"{summary}, but {non_answer_kind}")
            hint = Message("check that ", Option("llm"), " selects a chat model, or increase ", Option("max_tokens"))
            raise NoCaptionError(Message(summary, ", but empty, overlong or malformed text; ", hint))
        return text

    def _collect_candidates(self, prompt: str, cache: ResponseCache) -> list[str]:
        messages = [*self._prefix_messages, {"role": "user", "content": prompt}]
        # The key is part of the stored format, and so includes `temperature`, which is not sent.
        request_key = {"model": self._model.name, "messages": messages, "temperature": 1}
        cache_key = [self.endpoint.url, request_key, self._max_tokens]
        cached_texts, failure_count = cache.get(cache_key) or ([], 0)
        # Earlier versions cached reasoning and refusals.
        texts = list(filter(_is_usable_caption, map(extract_answer, cached_texts)))
        failure_count = failure_count if texts else 0
        while len(texts) < CANDIDATE_COUNT and failure_count < MAX_ATTEMPTS:
            try:
                completions = self._model.request_completions(messages, CANDIDATE_COUNT - len(texts))
            except BadRequestError:
                if texts:
                    break
                raise
            new_texts = []
            for completion in completions or [Completion("")]:
                try:
                    new_texts.append(self._extract_caption(completion))
                except NoCaptionError as error:
                    last_error = error
            texts, failure_count = (texts + new_texts)[:CANDIDATE_COUNT], failure_count + (not new_texts)
            if texts:  # an empty result is not cached, so the next run retries it
                cache.put(cache_key, [texts, failure_count])
        if not texts:
            raise last_error
        # In a cached response, missing final punctuation is the only evidence of a cut by a content filter.
        return [text for text in texts if text[-1] in ".!?"] or texts

    def _write_caption(self, prompt: str, cache: ResponseCache) -> str:
        texts = self._collect_candidates(prompt, cache)
        if len(texts) < 3:  # two candidates always have equal similarity
            return texts[0]
        if self._similarity_model is None:
            return texts[find_medoid(embed_bag_of_words(texts))]
        cache_key = [self.endpoint.url, self._similarity_model, texts]
        if (best_index := cache.get(cache_key)) is None:
            cache.put(
                cache_key, best_index := find_medoid(self.endpoint.request_embeddings(texts, self._similarity_model))
            )
        return texts[best_index]
