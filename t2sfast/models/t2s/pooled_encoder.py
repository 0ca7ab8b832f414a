"""Encodes a caption as one vector, which replaces the external embedding service in the paper's configuration."""

import torch
from torch import Tensor, nn

from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.t2s.batch_layout import BatchLayout, encode_relative_positions
from t2sfast.models.t2s.caption_encoder import TokenEmbedding
from t2sfast.models.t2s.config import EncoderConfig
from t2sfast.models.t2s.token_batch import ORDER_FEATURE_COUNT, TokenBatch
from t2sfast.ops.runtime import Runtime


class PooledEncoder(nn.Module):
    """Each number is encoded twice: as a value relative to the data's `bounds`, and as a position in the span."""

    def __init__(self, config: EncoderConfig, condition_dim: int) -> None:
        super().__init__()
        self.embed = TokenEmbedding(config.word_dim, ORDER_FEATURE_COUNT + 2 * 33, config.width)
        self.text_transformer = Transformer(config.width, config.heads, config.hidden, config.text_depth)
        self.pooled_projection = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, condition_dim))

    def forward(
        self,
        word_vectors: Tensor,
        text: TokenBatch,
        layout: BatchLayout,
        bounds: tuple[float, float] | Tensor,
        runtime: Runtime,
    ) -> Tensor:
        (low, high), packing = bounds, text.packing
        fractions = (text.numbers - low) / (high - low), text.numbers / layout.span_lengths[packing.sequence_ids]
        features = [encode_relative_positions(u.clamp(-1, 2).float()) * text.is_number[:, None] for u in fractions]
        x = self.embed(word_vectors, torch.cat([text.order_features, *features], 1), text.integer_ids, text, runtime)
        return self.pooled_projection(self.text_transformer(x, packing, runtime).index_select(0, packing.offsets[:-1]))
