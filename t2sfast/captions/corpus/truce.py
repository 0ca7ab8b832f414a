"""TRUCE's captions (Jhamtani and Berg-Kirkpatrick 2021), each paired with a randomly drawn matching series.

The model would memorize a pair that repeats hundreds of times, and some pairs are mislabelled. So kernel ridge
regression on word features predicts a series per caption, and series are drawn by a softmax of their correlation
with that prediction.
"""

import re
from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np

RIDGE_PENALTY = 2.0
INVERSE_TEMPERATURE = 12.0


def _build_word_features(captions: list[str]) -> np.ndarray:
    stems = [[word[:5] for word in re.findall("[a-z]+", caption.lower())] for caption in captions]
    rows = [
        {*words, *pairwise(words), *((a, b) for i, a in enumerate(words) for b in words[i + 1 :])} for words in stems
    ]
    counts = Counter(feature for row in rows for feature in row)
    columns = {feature: i for i, feature in enumerate(sorted((f for f, n in counts.items() if n > 1), key=str))}
    features = np.zeros((len(rows), len(columns)), np.float32)
    for features_row, row in zip(features, rows, strict=True):
        features_row[[columns[feature] for feature in row if feature in columns]] = 1
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1)


def normalize_rows(x: np.ndarray) -> np.ndarray:
    """Center each row and scale it to unit norm, so that dot products are correlations."""
    x = x - x.mean(-1, keepdims=True)
    return x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-9)


class TruceSampler:
    def __init__(self, pairs: list[tuple[str, np.ndarray]]) -> None:
        self.captions = [caption for caption, _ in pairs]
        targets = np.array([series for _, series in pairs])
        features = _build_word_features(self.captions)
        kernel = features @ features.T
        kernel = (kernel + kernel**2) / 2
        predictions = kernel @ np.linalg.solve(
            kernel + RIDGE_PENALTY * np.eye(len(kernel), dtype=np.float32), normalize_rows(targets).astype(np.float32)
        )
        self.series = np.unique(targets, axis=0)
        self._cumulative_weights = np.exp(
            INVERSE_TEMPERATURE * normalize_rows(predictions) @ normalize_rows(self.series).T
        ).cumsum(1, dtype=np.float32)

    def draw_pair(self, random: Random) -> tuple[str, np.ndarray]:
        row = random.randrange(len(self.captions))
        cumulative_weights = self._cumulative_weights[row]
        return self.captions[row], self.series[
            min(len(cumulative_weights) - 1, cumulative_weights.searchsorted(random.random() * cumulative_weights[-1]))
        ]
