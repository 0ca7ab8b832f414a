"""The caption parser: a transformer that labels each token with its clause, role and flags. All generators share it."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from t2sfast.models.layers.linear import apply_linear
from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.t2s.caption_encoder import TokenEmbedding
from t2sfast.models.t2s.model import SkipInitialization
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY
from t2sfast.models.t2s.token_batch import ORDER_FEATURE_COUNT, TokenBatch
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.ops import Runtime, SequenceBatch
from t2sfast.tokenization.clause_labels import LOGIT_COUNT
from t2sfast.tokenization.parser_tokens import LITERAL_FEATURE_COUNT
from t2sfast.utils.model_directory import DirectoryFormat, PathLike

WIDTH, HEADS, HIDDEN, DEPTH = 192, 6, 384, 4
LEARNED_WORD_COUNT = 1536  # the most frequent words have a learned vector besides their frozen one
PARSER_KIND, WEIGHT_FILE = "parser", "parser.safetensors"
PARSER_FORMAT = DirectoryFormat("caption parser", (PARSER_KIND,), 1, {WEIGHT_FILE})
PARSER_DIRECTORY = BUNDLED_DIRECTORY / "parser"


class CaptionParser(nn.Module):
    def __init__(self, word_embedding: WordEmbedding) -> None:
        super().__init__()
        self.word_embedding = word_embedding
        # For each word id, its row in the learned table, or 0.
        self.word_indices = nn.Buffer(torch.zeros(len(word_embedding.entries), dtype=torch.int16))
        feature_count = ORDER_FEATURE_COUNT + LITERAL_FEATURE_COUNT
        self.embed = TokenEmbedding(word_embedding.table.shape[1], feature_count, WIDTH, LEARNED_WORD_COUNT)
        self.transformer = Transformer(WIDTH, HEADS, HIDDEN, DEPTH)
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, LOGIT_COUNT)

    def forward(self, ids: Tensor, features: Tensor, packing: SequenceBatch, runtime: Runtime) -> Tensor:
        """Return (tokens, LOGIT_COUNT) for the `ids` (tokens,) and the `features` of `pack_tokens`."""
        word_vectors = self.word_embedding(ids, runtime.backend)
        return self.compute_logits(word_vectors, self.word_indices[ids].long(), features, packing, runtime)

    def compute_logits(
        self, word_vectors: Tensor, word_indices: Tensor, features: Tensor, packing: SequenceBatch, runtime: Runtime
    ) -> Tensor:
        text = TokenBatch(packing, False, word_indices, word_indices, word_indices)  # only for its positions
        x = self.embed(word_vectors, torch.cat([text.order_features, features], 1), word_indices, text, runtime)
        return apply_linear(self.head, self.transformer(x, packing, runtime), runtime.backend, norm=self.norm)


def save_parser(parser: CaptionParser, directory: PathLike) -> None:
    """Atomically replace `directory` with the fp16 weights of `parser`."""
    with PARSER_FORMAT.write(directory, PARSER_KIND, {}) as path:
        tensors = {key: (x.half() if x.is_floating_point() else x).cpu() for key, x in parser.state_dict().items()}
        (path / WEIGHT_FILE).write_bytes(save(tensors))


def load_parser(directory: Path = PARSER_DIRECTORY) -> CaptionParser:
    """Load the parser in `directory` on the CPU in fp32, with the bundled word vectors."""
    with PARSER_FORMAT.read(directory, PARSER_KIND), torch.inference_mode(False):
        with SkipInitialization():
            parser = CaptionParser(WordEmbedding.load(BUNDLED_DIRECTORY))
        parser.load_state_dict(load_file(directory / WEIGHT_FILE))
    return parser.requires_grad_(False)
