"""Compare the networks with a specification that code renders alone: `python -m bench.quality.contribution`.

Without the networks, every caption is rendered from its parsed components, with Gaussian noise for the texture. The
classifier separates z-normalized TSFragment series of 48 points from one generated sample of each one's caption.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

import t2sfast
from bench.quality.adherence import (
    compute_mean_correlation,
    compute_truce_correlation,
    generate_or_flat,
    read_tsfragment,
)
from t2sfast.captions.corpus.truce import normalize_rows
from t2sfast.generation import parsing, rendering
from t2sfast.specification import builder

CLASSIFIER_LENGTH = 48


@contextmanager
def disable_networks() -> Iterator[None]:
    decode_clauses, rng = parsing.decode_clauses, np.random.default_rng(0)
    replacements = [
        (parsing, "may_be_plain", lambda *args: False),
        (parsing, "decode_clauses", lambda *args: replace(decode_clauses(*args), mode="request", domain="")),
        (builder, "needs_structure", lambda *args: True),
        (builder, "_select_drawn_components", lambda *args: []),
        (rendering, "sample_textures", lambda denoise, kinds, lengths, *keys: [rng.normal(size=n) for n in lengths]),
    ]
    with ExitStack() as stack:
        for module, name, replacement in replacements:
            stack.enter_context(patch.object(module, name, replacement))
        yield


def compute_classifier_auc(generated: list[np.ndarray], real: list[np.ndarray]) -> float:
    """Refused captions are left out. A real series and its generated one are in the same fold."""
    pairs = [pair for pair in zip(generated, real, strict=True) if len(pair[0]) == CLASSIFIER_LENGTH and pair[0].any()]
    series = normalize_rows(np.array(pairs, np.float64)).reshape(-1, CLASSIFIER_LENGTH)
    features = np.hstack([series, np.log(np.abs(np.fft.rfft(series)) + 1e-4)])
    labels, groups = np.arange(len(series)) % 2, np.arange(len(series)) // 2
    classifier = ExtraTreesClassifier(100, random_state=0)
    return float(
        cross_val_score(classifier, features, labels, groups=groups, cv=GroupKFold(5), scoring="roc_auc").mean()
    )


def main() -> None:
    warnings.simplefilter("ignore")
    generate, (captions, series) = partial(t2sfast.generate, seed=0), read_tsfragment()
    for name, context in (("with the networks", nullcontext()), ("specification alone", disable_networks())):
        with context, redirect_stdout(io.StringIO()):
            truce = compute_truce_correlation(generate, sample_count=8)
            rows = enumerate(zip(captions, series, strict=True))
            generated = [generate_or_flat(generate, caption, len(x), row)[0] for row, (caption, x) in rows]
        print(
            f"{name}: TRUCE {truce:.3f}, TSFragment {compute_mean_correlation(generated, series):.3f}, "
            f"classifier AUC {compute_classifier_auc(generated, series):.3f}, "
            f"refused {np.mean([not x.any() for x in generated]):.1%}"
        )


if __name__ == "__main__":
    main()
