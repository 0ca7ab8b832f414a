"""Run the caption parser and the texture model of an export. Each graph is loaded on first use."""

from functools import cached_property
from pathlib import Path

import numpy as np

from t2sfast.deploy.serialization import PARSER_FILE, TEXTURE_FILE
from t2sfast.deploy.session import OnnxSession, ProviderConfig
from t2sfast.tokenization.clause_labels import LOGIT_COUNT
from t2sfast.tokenization.tokenizer import Tokenizer

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 2**16  # including padding


class OnnxSpecNetworks:
    """`tokenizer` has the parser's word list."""

    def __init__(self, directory: Path, export_hash: str, config: ProviderConfig, tokenizer: Tokenizer) -> None:
        self.directory, self.export_hash, self.config, self.tokenizer = directory, export_hash, config, tokenizer

    @cached_property
    def parser_session(self) -> OnnxSession:
        return OnnxSession(self.directory / PARSER_FILE, self.export_hash, self.config)

    @cached_property
    def texture_session(self) -> OnnxSession:
        return OnnxSession(self.directory / TEXTURE_FILE, self.export_hash, self.config)

    def compute_logits(self, lengths: np.ndarray, ids: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the parser's (tokens, LOGIT_COUNT) for the `lengths`, `ids` and `features` of `pack_tokens`."""
        max_tokens = GPU_BATCH_TOKENS if self.config.uses_cuda else CPU_BATCH_TOKENS
        starts, logits = lengths.cumsum() - lengths, np.empty((len(ids), LOGIT_COUNT), np.float32)
        pending_rows = np.argsort(-lengths, kind="stable")  # similar lengths share a batch, which minimizes padding
        while len(pending_rows):
            positions = np.arange(lengths[pending_rows[0]])
            rows, pending_rows = np.split(pending_rows, [max(1, max_tokens // len(positions))])
            is_valid = positions < lengths[rows, None]
            token_indices = (starts[rows, None] + positions) * is_valid
            inputs = {"tokens": np.where(is_valid, ids[token_indices], -1), "features": features[token_indices]}
            logits[token_indices[is_valid]] = self.parser_session(inputs)["logits"][is_valid]
        return logits

    def denoise(self, kinds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Map int64 `kinds` (n,) and float32 `noise` (n, BLOCK_LENGTH) to float32 blocks of the same shape."""
        return self.texture_session({"kinds": kinds, "noise": noise})["blocks"]
