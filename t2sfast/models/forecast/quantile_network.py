"""The pretrained network that maps a history's features to the quantiles of each forecast step."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import ops
from t2sfast.models.forecast.config import (
    ADJUSTMENT_COUNT,
    BLOCK_COUNT,
    DECODER_INPUT_COUNT,
    FORECAST_COUNT,
    PATCH_LENGTH,
    QUANTILE_LEVELS,
    RECENT_LENGTH,
    SCALE_COUNT,
    STATISTIC_COUNT,
    NetworkConfig,
)
from t2sfast.models.layers.transformer import Transformer
from t2sfast.ops import Packing, Runtime, SequenceBatch
from t2sfast.ops.padded import PaddedBatch

BAND_WINDOWS = (5, 25)
TOKEN_COUNT = RECENT_LENGTH // PATCH_LENGTH + 3
GAP_COUNT = len(QUANTILE_LEVELS) - 1


def _run_transformer(transformer: Transformer, x: Tensor, runtime: Runtime, condition: Tensor | None = None) -> Tensor:
    """`x` is (rows, tokens, width)."""
    packing: SequenceBatch
    if torch.compiler.is_exporting():
        packing = PaddedBatch(torch.full((x.shape[0],), x.shape[1]), x.shape[1])
    else:
        packing = Packing(np.full(len(x), x.shape[1]), x.device)
    return transformer(x.flatten(0, 1), packing, runtime, condition).view(x.shape)


def _compress(x: Tensor) -> Tensor:
    """A signed logarithm, which is several times as fast as `asinh` on a CPU."""
    return x.sign() * (1 + 2 * x.abs()).log()


class QuantileNetwork(nn.Module):
    """A transformer encodes the history. Its output modulates an MLP that weights each step's baseline forecasts."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.patch_projection = nn.Linear((len(BAND_WINDOWS) + 3) * PATCH_LENGTH, width)
        self.block_projection = nn.Linear(3 * BLOCK_COUNT, width)
        self.statistic_projection = nn.Linear(STATISTIC_COUNT, width)
        self.position_embedding = nn.Parameter(0.3 * torch.randn(TOKEN_COUNT, width))
        self.encoder = Transformer(width, config.heads, 2 * width, config.encoder_depth)
        self.summary_projection = nn.Linear(2 * width, width)
        self.step_projection = nn.Linear(DECODER_INPUT_COUNT, width)
        self.decoder = Transformer(width, config.heads, width, config.decoder_depth, width, attention=False)
        self.output_sizes = [FORECAST_COUNT + 1, ADJUSTMENT_COUNT, SCALE_COUNT, 1, 1, GAP_COUNT, 1]
        self.head = nn.Linear(width, sum(self.output_sizes))
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        nn.init.constant_(self.head.bias[:1], 4)  # training starts near the reference forecast
        self.normal_gaps = nn.Buffer(torch.special.ndtri(torch.tensor(QUANTILE_LEVELS)).diff(), persistent=False)
        # (gaps, levels): sums the gaps between the median and each level, with the sign of their side.
        gap_indices, level_indices = torch.arange(GAP_COUNT)[:, None], torch.arange(GAP_COUNT + 1)
        accumulation = (gap_indices < level_indices).float() - (gap_indices < GAP_COUNT // 2).float()
        self.accumulation = nn.Buffer(accumulation, persistent=False)

    def encode_history(self, recent: Tensor, blocks: Tensor, statistics: Tensor, runtime: Runtime) -> Tensor:
        bands = ops.decompose(recent[:, 1].contiguous(), BAND_WINDOWS, runtime.backend)
        channels = torch.cat([recent[:, :1], bands, recent[:, 2:]], 1)
        patches = channels.unflatten(2, (-1, PATCH_LENGTH)).transpose(1, 2).flatten(2)
        tokens = [
            self.statistic_projection(statistics)[:, None],
            self.block_projection(blocks),
            self.patch_projection(patches),
        ]
        x = _run_transformer(self.encoder, torch.cat(tokens, 1) + self.position_embedding, runtime)
        summary = self.summary_projection(torch.cat([x[:, 0], x[:, -1]], 1))
        return F.layer_norm(summary, summary.shape[1:])

    def forward(
        self, recent: Tensor, blocks: Tensor, statistics: Tensor, step_features: Tensor, runtime: Runtime
    ) -> tuple[Tensor, Tensor]:
        """Return ascending quantiles (rows, steps, levels) and the history's embedding (rows, width).

        `forecasting.features.inputs.NetworkInputs` describes the tensors.
        """
        embedding = self.encode_history(recent, blocks, statistics, runtime)
        value_count = FORECAST_COUNT + ADJUSTMENT_COUNT
        values, others = step_features[..., :value_count], step_features[..., value_count:DECODER_INPUT_COUNT]
        x = self.step_projection(torch.cat([_compress(values), others], -1)) + embedding[:, None] / 2
        x = _run_transformer(self.decoder, x, runtime, embedding / 4)
        outputs = self.head(F.layer_norm(x, x.shape[2:])).split(self.output_sizes, -1)
        forecast_logits, gate_logits, scale_logits, log_scale, shift, log_gaps, empirical_logit = outputs
        # The first logit is the reference forecast's, whose value is 0.
        weights = torch.cat([forecast_logits.softmax(-1)[..., 1:], 1.5 * (gate_logits - 3).sigmoid()], -1)
        log_scale = log_scale / 2 + (scale_logits.softmax(-1) * others[..., :SCALE_COUNT]).sum(-1, keepdim=True)
        scale = log_scale.clamp(-9, 9).exp()
        median = (weights * values).sum(-1, keepdim=True) + scale * shift / 4
        gaps = self.normal_gaps * (log_gaps / 2).clamp(-12, 8).exp()
        # The history's own quantiles are the best estimate for a stationary series, such as intermittent counts.
        quantiles, empirical = median + scale * (gaps @ self.accumulation), step_features[..., DECODER_INPUT_COUNT:]
        return quantiles + (empirical - quantiles) * (2 * empirical_logit - 5).sigmoid(), embedding
