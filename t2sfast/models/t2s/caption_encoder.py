"""The caption encoder: a tagger for number roles, and a transformer that outputs one embedding per DiT token."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from t2sfast.models.layers.linear import apply_linear
from t2sfast.models.layers.transformer import Transformer, run_joint_attention
from t2sfast.models.t2s.batch_layout import POSITION_FEATURE_COUNT, BatchLayout
from t2sfast.models.t2s.config import EncoderConfig
from t2sfast.models.t2s.constants import CONTROL_CLASS_COUNTS
from t2sfast.models.t2s.normalization import Normalization
from t2sfast.models.t2s.number_features import (
    ENCODER_FEATURE_COUNT,
    TAGGER_FEATURE_COUNT,
    build_number_features,
    build_tagger_inputs,
)
from t2sfast.models.t2s.token_batch import SMALL_INTEGER_COUNT, TokenBatch
from t2sfast.ops.conditioning import scatter_to_queries
from t2sfast.ops.runtime import Runtime
from t2sfast.tokenization.number_roles import Role

CONVOLUTION_CHANNELS = 32  # input channels of `TokenEmbedding.local_convolution`


class EncoderOutput(NamedTuple):
    pooled_embedding: Tensor  # (rows, condition_dim)
    token_embeddings: Tensor  # (DiT tokens, DiT width)
    control_logits: Tensor  # (rows, sum(CONTROL_CLASS_COUNTS))
    parsed_numbers: Tensor  # (rows, 3): the caption's event count, cycle count and period; 0 where absent
    position_mask: Tensor  # (padded latents, STRIDE): 1 at each position that the caption references
    normalization: Normalization


def _get_int16_options(runtime: Runtime) -> dict[str, Any]:
    """Return the `fused_linear` options for the large layers outside the transformers. bf16 is too imprecise there."""
    return (
        {"precision": "int16", "weight_cache": runtime.weight_cache} if runtime.precision in ("int16", "int8") else {}
    )


class TokenEmbedding(nn.Module):
    """Sums projections of a token's word vector and features, and adds a width-5 convolution of that sum."""

    def __init__(self, word_dim: int, feature_count: int, width: int, id_count: int = SMALL_INTEGER_COUNT + 1) -> None:
        super().__init__()
        self.word_projection = nn.Linear(word_dim, width)
        self.feature_projection = nn.Linear(feature_count, width, bias=False)
        self.integer_embedding = nn.Embedding(id_count, width)
        self.down_projection = nn.Linear(width, CONVOLUTION_CHANNELS)
        self.local_convolution = nn.Linear(5 * CONVOLUTION_CHANNELS, width, bias=False)
        nn.init.normal_(self.integer_embedding.weight, std=0.3)

    def forward(
        self, word_vectors: Tensor, features: Tensor, integer_ids: Tensor, text: TokenBatch, runtime: Runtime
    ) -> Tensor:
        backend, options = runtime.backend, _get_int16_options(runtime)
        x = torch.embedding(self.integer_embedding.weight, integer_ids)
        x = apply_linear(self.word_projection, word_vectors, backend, residual=x, **options)
        x = apply_linear(self.feature_projection, features, backend, residual=x)
        h = apply_linear(self.down_projection, x, backend)
        return apply_linear(self.local_convolution, h, backend, text.unfold, residual=x, **options)


class NumberTagger(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.tagger_width
        self.embed = TokenEmbedding(config.word_dim, TAGGER_FEATURE_COUNT, width)
        self.transformer = Transformer(width, config.tagger_heads, 2 * width, config.tagger_depth)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(Role)))

    def forward(self, word_vectors: Tensor, text: TokenBatch, layout: BatchLayout, runtime: Runtime) -> Tensor:
        x = self.embed(word_vectors, *build_tagger_inputs(text, layout, runtime.backend), text, runtime)
        norm, head = self.head
        return apply_linear(head, self.transformer(x, text.packing, runtime), runtime.backend, norm=norm)


class CaptionEncoder(nn.Module):
    def __init__(self, config: EncoderConfig, condition_dim: int, dit_width: int) -> None:
        super().__init__()
        width = config.width
        self.tagger = NumberTagger(config)
        self.embed = TokenEmbedding(config.word_dim, ENCODER_FEATURE_COUNT, width)
        self.query_projection = nn.Linear(POSITION_FEATURE_COUNT, width)
        self.position_projection = nn.Linear(width, width, bias=False)
        self.text_transformer = Transformer(width, config.heads, config.hidden, config.text_depth)
        self.joint_transformer = Transformer(width, config.heads, config.hidden, config.joint_depth)
        self.norm = nn.LayerNorm(width)
        self.pooled_projection, self.token_projection = nn.Linear(width, condition_dim), nn.Linear(width, dit_width)
        self.control_head = nn.Linear(width, sum(CONTROL_CLASS_COUNTS))

    def predict_roles(self, word_vectors: Tensor, text: TokenBatch, layout: BatchLayout, runtime: Runtime) -> Tensor:
        if not text.has_numbers:
            return torch.zeros_like(text.ids)
        return self.tagger(word_vectors, text, layout, runtime).argmax(1) * text.is_number

    def forward(
        self,
        word_vectors: Tensor,
        text: TokenBatch,
        roles: Tensor,
        layout: BatchLayout,
        context_ranges: Tensor | None,
        runtime: Runtime,
    ) -> EncoderOutput:
        backend = runtime.backend
        numbers = build_number_features(text, roles, layout, context_ranges, backend)
        # The tagger does not use this runtime: a rounding error that changed its argmax would change a number's role.
        transformer_runtime = runtime.low_precision_runtime or runtime
        x = self.embed(word_vectors, numbers.features, numbers.integer_ids, text, runtime)
        x = self.text_transformer(x, text.packing, transformer_runtime)

        # Each DiT token has one query. The hidden state of a number that references a position, which encodes context
        # such as "a peak of 0.87", is added directly to the query at that position.
        queries = apply_linear(self.query_projection, layout.get_position_features(backend), backend)
        if text.has_numbers:
            position_states = scatter_to_queries(x, numbers.is_position, numbers.query_indices, layout.tokens, backend)
            queries = apply_linear(self.position_projection, position_states, backend, residual=queries)
        cls_states, query_states = run_joint_attention(
            self.joint_transformer, x, text.packing, queries, layout.tokens, transformer_runtime
        )

        norm = self.norm
        token_embeddings = apply_linear(
            self.token_projection, query_states, backend, norm=norm, **_get_int16_options(runtime)
        )
        return EncoderOutput(
            apply_linear(self.pooled_projection, cls_states, backend, norm=norm),
            token_embeddings,
            apply_linear(self.control_head, cls_states, backend, norm=norm),
            numbers.parsed_numbers,
            numbers.position_mask,
            numbers.normalization,
        )
