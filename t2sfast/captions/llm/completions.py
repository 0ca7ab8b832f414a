"""Extract the answer from a chat completion choice, without reasoning, refusals or markup."""

import re
from typing import Any, NamedTuple

# `finish_reason` values: OpenAI's, and the synonyms of compatible servers. Any other value marks an aborted choice.
STOP_REASON = re.compile(r"stop|eos|end_?turn|complete|normal|^$", re.IGNORECASE)
LENGTH_REASON = re.compile(r"length|max_tokens", re.IGNORECASE)

TAG_NAME = r"(?:\w+:)?(?:think|thinking|thought|reasoning|analysis)"
OPENING_TAG = rf"[<\[◁]{TAG_NAME}[>\]▷]|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|?>(?:analysis|thought)"
CLOSING_TAG = (
    rf"[<\[◁]/{TAG_NAME}[>\]▷]|<\|end_(?:of_thought|thinking)\|>|<channel\|>|final<\|message\|>|assistantfinal"
)
REASONING_BLOCK = re.compile(rf"(?:{OPENING_TAG}).*?(?:{CLOSING_TAG}|$)", re.DOTALL | re.IGNORECASE)
MARKUP = re.compile(r"```\w*|\*\*|</?answer>|<\|\w+\|>|[\x00-\x08\x0e-\x1f\ud800-\udfff]")

# Patterns for text without a tag or field that identifies it. Cached responses hold only the text.
NON_ANSWER_PATTERNS = {
    "a refusal": r"^(sorry|as an ai|unable to)\b|^([^.]*, (but )?|unfortunately )?I(['’]m| am)? "
    r"(sorry|apologi[sz]e|unable|not able|can['’]?t|can ?not|won['’]t|will not|must decline)\b",
    "reasoning": r"^(okay|ok|alright|hmm+|wait)[,.](?! here)|^let['’]s\b|\blet me (?!know)|\b(I|we) need to\b"
    r"|\bthe user (wants|asks|asked|is asking)\b|\b(thinking|thought) process:",
    "an incomplete sentence": r"(,|\b(a|an|the|and|but|then|to|of|at|from|with))$",
}


class Completion(NamedTuple):
    text: str  # empty if the choice has no answer
    is_truncated: bool = False  # by the token limit of the request
    abort_reason: str | None = None


def extract_answer(content: str) -> str:
    """Remove reasoning, markup and control characters from `content`."""
    # A closing tag has no opening tag if the chat template puts that tag in the prompt.
    text = re.split(CLOSING_TAG, REASONING_BLOCK.sub("", content), flags=re.IGNORECASE)[-1]
    return re.sub(r"(?i)^caption: *", "", " ".join(MARKUP.sub("", text).split())).strip('"“” ')


def classify_non_answer(text: str) -> str | None:
    """Return the key of the first of `NON_ANSWER_PATTERNS` that matches `text`, or None."""
    return next((name for name, pattern in NON_ANSWER_PATTERNS.items() if re.search(pattern, text, re.I)), None)


def parse_choice(choice: dict[str, Any]) -> Completion:
    """Parse `choice`, an element of a response's `choices`."""
    finish_reason = str(choice.get("finish_reason") or "")
    is_truncated = bool(LENGTH_REASON.search(finish_reason))
    if not (is_truncated or STOP_REASON.search(finish_reason)):
        return Completion("", abort_reason=f"finish_reason {finish_reason!r:.40}")
    match message := choice.get("message"):
        case {"refusal": refusal} if refusal:
            return Completion("", abort_reason="a refusal")
        case {"content": str(content)}:
            pass
        case {"content": list(parts)}:
            content = "".join(
                str(part.get("text", "")) for part in parts if isinstance(part, dict) and part.get("type") == "text"
            )
        case _:
            return Completion("", is_truncated)
    if is_truncated and message and content in (message.get("reasoning_content"), message.get("reasoning")):
        return Completion("", is_truncated)  # some servers copy truncated reasoning to `content`
    return Completion(extract_answer(content), is_truncated)
