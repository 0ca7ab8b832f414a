"""Find the names of a table's columns in a caption. The caption parser decides which of them are references."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from t2sfast.tokenization.literals import Literal
from t2sfast.tokenization.tokenizer import Tokenizer

_PART_REGEX = re.compile(r"[A-Z]+(?![a-z])|[A-Z][a-z]+|[^\W\d_A-Z]+|\d+")
_WORD_REGEX = re.compile(r"\b[^\W\d]{4,40}\b")
MIN_INFLECTED_LENGTH, MIN_NAME_SIMILARITY = 4, 0.85


def _build_pattern(name: str) -> str:
    """Match `name` in any case, with spaces, hyphens or underscores between its parts, in the singular or plural."""
    if len(name) == 1 or not (parts := _PART_REGEX.findall(name)):
        return f"(?-i:{re.escape(name)})"  # a column named "A" is not the article
    if parts[-1].isalpha() and len(parts[-1]) >= MIN_INFLECTED_LENGTH:
        parts[-1] = f"{parts[-1].removesuffix('s')}s?"
    return f"{re.escape(name)}|{'[-_. ]?'.join(parts)}"


@lru_cache(maxsize=16)
def _compile_names(names: tuple[str, ...]) -> tuple[list[str], re.Pattern[str]]:
    longest_first = sorted(names, key=len, reverse=True)
    alternatives = "|".join(f"({_build_pattern(name)})" for name in longest_first)
    return longest_first, re.compile(rf"(?<!\w)(?:{alternatives})(?!\w)", re.IGNORECASE)


def find_column_names(caption: str, names: Sequence[str]) -> list[Literal]:
    """Return a literal of the kind "column" for each occurrence of one of `names`. The longest name prevails."""
    longest_first, regex = _compile_names(tuple(names))
    return [
        Literal(*x.span(), "column", name=x[0] if x[0] in names else longest_first[(x.lastindex or 1) - 1])
        for x in regex.finditer(caption)
    ]


def find_misspelled_names(
    caption: str, names: Sequence[str], mentions: Sequence[Literal], tokenizer: Tokenizer
) -> list[Literal]:
    """Return a literal for each word outside `mentions` and the vocabulary that is close to one of `names`."""
    return [
        Literal(*x.span(), "column", name=x[0])
        for x in _WORD_REGEX.finditer(caption)
        if not any(mention.start < x.end() and x.start() < mention.end for mention in mentions)
        and x[0] not in names
        and len(tokenizer.encode_word(x[0].lower())) > 1
        and get_close_matches(x[0], names, 1, MIN_NAME_SIMILARITY)
    ]
