"""The caption parser's input: word pieces, and one token with notation features for each literal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from t2sfast.tokenization.literals import Literal, find_literals, lowercase_text
from t2sfast.tokenization.number_parser import IN_IDENTIFIER, NUMERAL, ORDINAL, WORD
from t2sfast.tokenization.tokenizer import CLS_ID, UNKNOWN_ID, Tokenizer

_LITERAL_KINDS = ["number", "identifier", "multiplier", "unit", "clock", "date", "weekday", "holiday", "column"]
_UNIT_CLASSES = {
    **{"step": 0, "cycle": 1, "hertz": 2, "percent": 3, "times": 4, "fraction": 5, "sigma": 6, "second": 7},
    **{"minute": 8, "hour": 8, "day": 9, "week": 10, "month": 10, "quarter": 11, "year": 10},
}
NUMBER_FEATURE_COUNT = 12
LITERAL_FEATURE_COUNT = len(_LITERAL_KINDS) + 12 + 3 + NUMBER_FEATURE_COUNT
# The word that stands for every literal of a kind, so that the parser treats all of them alike.
_WORD_BY_KIND = {
    "clock": "noon",
    "date": "march",
    "weekday": "monday",
    "holiday": "christmas",
    "identifier": IN_IDENTIFIER,
}
_WORD_REGEX = re.compile(r"[^\W\d_]+|[^\s\d\ud800-\udfff]")


@dataclass(slots=True)
class CaptionTokens:
    """The tokens of one caption, starting with [CLS]."""

    caption: str
    ids: list[int] = field(default_factory=lambda: [CLS_ID])
    starts: list[int] = field(default_factory=lambda: [0])  # the index in `caption` of each token's word or literal
    literals: dict[int, Literal] = field(default_factory=dict)  # by token index


def _get_representative_word(literal: Literal, text: str) -> str:
    word = text[literal.start : literal.end]
    if literal.kind == "column":  # the parser must see the word, which may be an ordinary one such as "a" or "load"
        return max(_WORD_REGEX.findall(word), key=len, default=IN_IDENTIFIER)
    if literal.kind in ("unit", "multiplier") or word in ("first", "last", "final", "zero", "one", "may", "sun", "sat"):
        return word
    if literal.kind == "weekday" and word.endswith("days"):
        return "sundays"
    if literal.kind == "number" and word.startswith(("first", "last", "final")):
        return word.split()[0]
    return _WORD_BY_KIND.get(literal.kind) or (ORDINAL if literal.is_ordinal else WORD if word.isalpha() else NUMERAL)


def _find_all_literals(caption: str, names: Sequence[Literal]) -> list[Literal]:
    for name in names:  # digits and units inside a name are not literals
        caption = caption[: name.start] + "§" * (name.end - name.start) + caption[name.end :]
    return sorted([*find_literals(caption), *names], key=lambda literal: literal.start)


def tokenize_caption(caption: str, tokenizer: Tokenizer, names: Sequence[Literal] = ()) -> CaptionTokens:
    """`names` are the column names in `caption`, from `find_column_names`."""
    tokens, text, position = CaptionTokens(caption), lowercase_text(caption), 0
    ids, starts = tokens.ids, tokens.starts
    for literal in [*_find_all_literals(caption, names), None]:
        for match in _WORD_REGEX.finditer(text, position, literal.start if literal else len(text)):
            pieces = tokenizer.encode_word(match[0])
            ids += pieces
            starts += [match.start()] * len(pieces)
        if literal:
            tokens.literals[len(ids)], position = literal, literal.end
            ids.append((*tokenizer.encode_word(_get_representative_word(literal, text)), UNKNOWN_ID)[0])
            starts.append(literal.start)
    return tokens


def _get_feature_indices(literal: Literal, previous_value: float | None, caption: str) -> list[int]:
    offset = len(_LITERAL_KINDS)
    indices = [_LITERAL_KINDS.index(literal.kind)]
    if literal.unit in _UNIT_CLASSES:
        indices.append(offset + _UNIT_CLASSES[literal.unit])
    flags = [literal.is_index, literal.is_ordinal, literal.kind == "date" and "year" in (literal.fields or ())]
    if literal.kind in ("number", "multiplier"):
        x, text = literal.value, caption[literal.start : literal.end]
        flags += [
            x < 0,
            x == 0,
            x % 1 != 0,
            0 < x < 1,
            x == 1,
            1 <= x <= 24,
            x > 1000,
            1950 <= x <= 2060 and len(text) == 4,
        ]
        flags += [text.endswith(".0"), not set(text).isdisjoint("$€£¥")]
        flags += [] if previous_value is None else [x > previous_value, x < previous_value]
    return indices + [offset + 12 + index for index, flag in enumerate(flags) if flag]


def pack_tokens(captions: Sequence[CaptionTokens]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the token counts (captions,), the ids (tokens,) and the features (tokens, LITERAL_FEATURE_COUNT)."""
    lengths = np.array([len(tokens.ids) for tokens in captions], np.int64)
    ids = np.fromiter(chain.from_iterable(tokens.ids for tokens in captions), np.int64)
    flat_indices, offset = [], 0
    for tokens in captions:
        previous_value = None
        for index, literal in tokens.literals.items():
            row_start = (offset + index) * LITERAL_FEATURE_COUNT
            flat_indices += [row_start + i for i in _get_feature_indices(literal, previous_value, tokens.caption)]
            if literal.kind == "number" and not literal.is_index:
                previous_value = literal.value
        offset += len(tokens.ids)
    features = np.zeros((len(ids), LITERAL_FEATURE_COUNT), np.float32)
    features.flat[flat_indices] = 1
    return lengths, ids, features
