"""Nearest-neighbour search over training captions, for the retrieval baseline."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F

from t2sfast.evaluation.metrics import MRR_CUTOFF, normalize_rows
from t2sfast.tokenization.number_parser import find_numbers

QUERY_BATCH_SIZE = 128


@lru_cache(maxsize=2**12)
def _quantize_number(value: float) -> list[str]:
    """Return one term per log-scale bin, at 4 resolutions and 3 offsets. Closer numbers have more terms in common."""
    log_magnitude = math.log(min(max(abs(value), 1e-300), 1e300))
    return [
        f"{value < 0} {resolution} {offset} {round(log_magnitude * resolution + offset / 3)}"
        for resolution in (1, 2, 4, 8)
        for offset in range(3)
    ]


def _extract_terms(caption: str) -> list[str]:
    numbers = find_numbers(caption)
    words = re.findall(r"[^\W\d]+", numbers.text.lower())
    return ["", *words, *chain.from_iterable(map(_quantize_number, numbers.values))]  # "" keeps every bag non-empty


def _select_top_k(similarity: np.ndarray) -> np.ndarray:
    return torch.from_numpy(similarity).topk(min(MRR_CUTOFF, similarity.shape[1])).indices.numpy()


def find_nearest_captions(captions: Sequence[str], training_captions: Sequence[str]) -> np.ndarray:
    """Return (len(captions), up to 10) indices into `training_captions`, by descending TF-IDF cosine similarity."""
    vocabulary: dict[str, int] = {}
    term_counters = (
        Counter(vocabulary.setdefault(term, len(vocabulary)) for term in _extract_terms(caption))
        for caption in (*training_captions, *captions)
    )
    bags = [np.array(list(counter.items()), np.int32).T for counter in term_counters]
    term_ids, term_counts = np.concatenate(bags, axis=1)
    offsets, training_count = np.cumsum([0, *(bag.shape[1] for bag in bags)]), len(training_captions)
    caption_ids, training_span = np.repeat(np.arange(len(bags)), np.diff(offsets)), slice(offsets[training_count])
    idf = 1 + np.log((1 + training_count) / (1 + np.bincount(term_ids[training_span], minlength=len(vocabulary))))
    weights = (1 + np.log(term_counts)) * idf[term_ids]
    weights = (weights / np.sqrt(np.bincount(caption_ids, weights**2))[caption_ids]).astype(np.float32)

    neighbors = []
    for start in range(training_count, len(bags), QUERY_BATCH_SIZE):
        stop = min(start + QUERY_BATCH_SIZE, len(bags))
        query_span = slice(offsets[start], offsets[stop])
        query_terms, inverse_indices = np.unique(term_ids[query_span], return_inverse=True)
        table_rows = np.zeros(len(vocabulary), np.int64)  # terms absent from this batch map to row 0, which is all 0
        table_rows[query_terms] = np.arange(1, len(query_terms) + 1)
        table = np.zeros((len(query_terms) + 1, stop - start), np.float32)
        table[inverse_indices + 1, caption_ids[query_span] - start] = weights[query_span]
        similarity = F.embedding_bag(
            torch.from_numpy(table_rows[term_ids[training_span]]),
            torch.from_numpy(table),
            torch.from_numpy(offsets[:training_count]),
            mode="sum",
            per_sample_weights=torch.from_numpy(weights[training_span]),
        )
        neighbors.append(_select_top_k(similarity.numpy().T))
    return np.concatenate(neighbors)


def find_nearest_embeddings(embeddings: np.ndarray, training_embeddings: np.ndarray) -> np.ndarray:
    """Like `find_nearest_captions`, with the cosine similarity of embeddings."""
    queries, keys = normalize_rows(embeddings, center=False), normalize_rows(training_embeddings, center=False)
    starts = range(0, len(queries), QUERY_BATCH_SIZE)
    return np.concatenate([_select_top_k(queries[start : start + QUERY_BATCH_SIZE] @ keys.T) for start in starts])
