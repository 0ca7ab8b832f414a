"""Chat completion requests that adapt to the parameters that a model accepts and the tokens that it needs."""

from typing import Any

from t2sfast.captions.llm.completions import Completion, parse_choice
from t2sfast.captions.llm.endpoint import BadRequestError, Endpoint

# Providers charge the token limit against rate limits, so it starts low and increases only after a truncation.
INITIAL_TOKEN_LIMIT = 1024
LIMIT_PARAMETERS = ("max_tokens", "max_completion_tokens")  # in order of preference; some servers ignore the second
PROMPT_ERROR_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


class ChatModel:
    """The chat model `name` at `endpoint`, with at most `max_token_limit` tokens of reasoning and answer."""

    def __init__(self, endpoint: Endpoint, name: str, max_token_limit: int) -> None:
        self.endpoint, self.name, self.max_token_limit = endpoint, name, max_token_limit
        self._token_limit = INITIAL_TOKEN_LIMIT
        self._rejected_parameters: set[str] = set()

    def request_completions(self, messages: list[dict[str, str]], count: int) -> list[Completion]:
        """Request `count` completions of `messages`. The server may return fewer."""
        token_limit, completions = self._token_limit, list[Completion]()
        match self._post_request(messages, count, token_limit):
            case {"choices": list(choices)}:
                completions = [parse_choice(choice) for choice in choices if isinstance(choice, dict)]
        if token_limit < self.max_token_limit and any(completion.is_truncated for completion in completions):
            self._token_limit = self.max_token_limit
            completions = [completion for completion in completions if not completion.is_truncated]
            return completions or self.request_completions(messages, count)
        return completions

    def _post_request(self, messages: list[dict[str, str]], count: int, token_limit: int) -> Any:
        """Omit one more optional parameter after each `BadRequestError`, and keep the omissions if that succeeds."""
        omitted = set(self._rejected_parameters)
        while True:
            limit_parameter = next((name for name in LIMIT_PARAMETERS if name not in omitted), None)
            parameters = {"n": count} if count > 1 and "n" not in omitted else {}
            parameters |= {limit_parameter: token_limit} if limit_parameter else {}
            try:
                response = self.endpoint.post_request(
                    "/chat/completions", {"model": self.name, "messages": messages, **parameters}
                )
            except BadRequestError as error:
                if not parameters or error.code in PROMPT_ERROR_CODES:
                    raise
                is_limit_error = any(map(error.names_parameter, LIMIT_PARAMETERS))
                omitted.add(limit_parameter if limit_parameter and is_limit_error else next(iter(parameters)))
            else:
                self._rejected_parameters |= omitted
                return response
