import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.tokenization import tokenizer
from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.tokenizer import SPECIAL_TOKENS, Tokenizer

TOKENIZER = WordEmbedding.load(BUNDLED_DIRECTORY).tokenizer


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([" ", "  ", "\t", "\x1c", "\u0301", "Rises,", "-3.5", "two"]) | st.text(max_size=4)))
def test_cached_encoding_matches_encoding_of_entire_caption(substrings):
    caption = "".join(substrings)
    assert TOKENIZER([caption]).ids[1:].tolist() == TOKENIZER._cache.encoder.encode(find_numbers(caption).text).ids


def test_cache_limits_entry_count_and_key_length(monkeypatch):
    monkeypatch.setattr(tokenizer, "_MAX_CACHE_ENTRIES", 3)
    assert TOKENIZER(["up and down and up once more " + "x" * 50]).lengths > 8
    assert len(TOKENIZER._cache) <= 3 and "x" * 50 not in TOKENIZER._cache


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.text(st.sampled_from("0123456789 ,.-$eupk²٣½①\n\x00") | st.characters(), max_size=20), min_size=1))
@example(["\ud800", "up \udcff 3"])
def test_token_arrays_stay_aligned_for_arbitrary_text(captions):
    tokens = Tokenizer([*SPECIAL_TOKENS, "up", "##s"])(captions)
    assert tokens.lengths.sum() == len(tokens.ids) == len(tokens.numbers)
    order = np.arange(len(captions))[::-1]
    assert np.array_equal(tokens[order][order].ids, tokens.ids)
