"""The frozen word vectors. They are stored in separate files, which retraining does not change."""

from functools import cached_property, lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save
from torch import Tensor, nn

from t2sfast.ops.conditioning import embed_words
from t2sfast.tokenization.tokenizer import SPECIAL_TOKENS, Tokenizer


@lru_cache(maxsize=2)
def _get_shared_tokenizer(entries: tuple[str, ...]) -> Tokenizer:
    """A tokenizer is slow to build, and the caption parser usually has the same word list as the model."""
    return Tokenizer(entries)


class WordEmbedding(nn.Module):
    """Vectors are normalized on lookup, so `table` stores them as int8 without scale factors."""

    def __init__(self, entries: list[str], table: Tensor) -> None:
        super().__init__()
        if table.ndim != 2 or len(table) != len(entries) or tuple(entries[: len(SPECIAL_TOKENS)]) != SPECIAL_TOKENS:
            raise ValueError("the word list does not match the word table")
        self.entries = entries
        self.table = nn.Buffer(table, persistent=False)

    @classmethod
    def from_vectors(cls, entries: list[str], vectors: Tensor) -> "WordEmbedding":
        return cls(entries, (127 * F.normalize(vectors, p=torch.inf, dim=1)).round().to(torch.int8))

    @classmethod
    def load(cls, directory: Path) -> "WordEmbedding":
        entries = (directory / "words.txt").read_text("utf-8").split()
        return cls(entries, load_file(directory / "words.safetensors")["table"])

    def save(self, directory: Path) -> None:
        (directory / "words.txt").write_text("\n".join(self.entries) + "\n", "utf-8")
        (directory / "words.safetensors").write_bytes(save({"table": self.table.cpu()}))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return _get_shared_tokenizer(tuple(self.entries))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "tokenizer"}

    def forward(self, ids: Tensor, backend: str = "torch") -> Tensor:
        return embed_words(self.table, ids, backend)
