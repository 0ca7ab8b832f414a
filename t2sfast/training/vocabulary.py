"""Build the frozen word vectors: `python -m t2sfast.training.vocabulary DIRECTORY`.

It requires the `vocabulary` extra and downloads a sentence encoder. Each vector is that encoder's embedding of a single
word, so synonyms have similar vectors even if they never occur in training. The vocabulary is the encoder's word pieces
and every word of the phrase files.
"""

import argparse
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.captions.templates.inflection import inflect_verb
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.tokenization.tokenizer import SPECIAL_TOKENS

ENCODER_NAME = "sentence-transformers/all-mpnet-base-v2"
WORD_DIM = 192
WORD_PIECE_PATTERN = r"(##)?[a-z]+|[!-/:-@\[-`{-~€£¥°±×→–—−]"


@torch.inference_mode()
def embed_entries(entries: list[str], tokenizer: Any, model: Any) -> Tensor:
    vocabulary = tokenizer.get_vocab()
    piece_ids = [
        [vocabulary[entry]] if entry in vocabulary else tokenizer.encode(entry, add_special_tokens=False)
        for entry in entries
    ]
    lengths = torch.tensor([len(ids) for ids in piece_ids])
    vectors = torch.empty(len(entries), model.config.hidden_size)
    for length in lengths.unique():
        for rows in (lengths == length).nonzero()[:, 0].split(512):
            ids = torch.tensor([[tokenizer.cls_token_id, *piece_ids[row], tokenizer.sep_token_id] for row in rows])
            vectors[rows] = F.normalize(model(ids).last_hidden_state.mean(1), dim=1)
    return vectors


def collect_phrase_words() -> set[str]:
    paths = (Path(__file__).parents[1] / "captions").glob("*/*.txt")
    text = re.sub(r"<[^>]*>|\{[^}]*\}|^.*::|^#.*", " ", "\n".join(p.read_text("utf-8") for p in paths), flags=re.M)
    verb_forms = {inflect_verb(verb, form) for verb in re.findall(r"\*([a-z]+)", text) for form in ("s", "ed", "ing")}
    return set(re.findall("[a-z]{3,}", text.lower())) | verb_forms


def build_word_embedding() -> WordEmbedding:
    from transformers import AutoModel, AutoTokenizer

    tokenizer, phrase_words = AutoTokenizer.from_pretrained(ENCODER_NAME), collect_phrase_words()
    entries = sorted(
        {piece for piece in tokenizer.get_vocab() if re.fullmatch(WORD_PIECE_PATTERN, piece)} | phrase_words
    )
    vectors = embed_entries(entries, tokenizer, AutoModel.from_pretrained(ENCODER_NAME, use_kernels=False).eval())
    # The PCA is weighted toward the words that describe series. Partial whitening separates antonyms.
    weights = torch.tensor([1.0 if entry in phrase_words else 0.1 for entry in entries])
    centered = vectors - weights @ vectors / weights.sum()
    variances, axes = torch.linalg.eigh((centered.T * weights) @ centered)
    table = F.normalize(centered @ (axes * variances.clamp(min=1e-9) ** -0.25)[:, -WORD_DIM:], dim=1)
    special_vectors = torch.randn(len(SPECIAL_TOKENS), WORD_DIM, generator=torch.Generator().manual_seed(0))
    return WordEmbedding.from_vectors(
        [*SPECIAL_TOKENS, *entries], torch.cat([F.normalize(special_vectors, dim=1), table])
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m t2sfast.training.vocabulary", description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIRECTORY", help="receives the word list and vectors")
    output_directory = parser.parse_args(argv).output_directory
    if find_spec("transformers") is None:
        parser.exit(1, "error: the encoder needs the transformers package: pip install 't2sfast[vocabulary]'\n")
    output_directory.mkdir(parents=True, exist_ok=True)
    build_word_embedding().save(output_directory)


if __name__ == "__main__":
    main()
