"""The marginal distribution at each forecast step, and its calibration parameters."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from t2sfast.models.mrcdm.config import MRCDMConfig

KNOT_COUNT = 4
TAIL_THRESHOLD = 0.6  # the z-score at which the linear body ends and an exponential tail starts
MAX_Z_SCORE = 4.0  # z-scores are clamped to this before the tail transform


def _transform_tail(excess: Tensor, tail_rate: Tensor) -> Tensor:
    return ((tail_rate * excess.relu()).exp() - 1) / tail_rate


class Marginals(NamedTuple):
    """A skewed, heavy-tailed distribution at each step, defined as a monotonic four-piece function of a z-score."""

    mean: Tensor  # (batch, variables, 1, horizon)
    median: Tensor  # (batch, variables, 1, horizon)
    slopes: Tensor  # (batch, variables, 4, horizon): lower tail, lower body, upper body, upper tail
    tail_rate: Tensor  # (variables, 1, 1): 0 gives Gaussian tails

    @classmethod
    def from_mean(cls, mean: Tensor, slopes: Tensor, tail_rate: Tensor, normal_quantiles: Tensor) -> "Marginals":
        """Solve for the median that gives `mean`, by averaging over the equally probable `normal_quantiles`."""
        lower_tail, lower_body, upper_body, upper_tail = slopes.chunk(4, 2)
        body_mean = normal_quantiles.clamp(0, TAIL_THRESHOLD).mean()
        tail_mean = _transform_tail(normal_quantiles - TAIL_THRESHOLD, tail_rate).mean(-1, keepdim=True)
        return cls(
            mean,
            mean - (upper_body - lower_body) * body_mean - (upper_tail - lower_tail) * tail_mean,
            slopes,
            tail_rate,
        )

    def to_values(self, z: Tensor) -> Tensor:
        lower_tail, lower_body, upper_body, upper_tail = self.slopes.chunk(4, 2)
        z = z.clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        body = lower_body * z.clamp(-TAIL_THRESHOLD, 0) + upper_body * z.clamp(0, TAIL_THRESHOLD)
        return (
            self.median
            + body
            + upper_tail * _transform_tail(z - TAIL_THRESHOLD, self.tail_rate)
            - lower_tail * _transform_tail(-z - TAIL_THRESHOLD, self.tail_rate)
        )


class Calibration(nn.Module):
    """Parameters fitted to out-of-sample errors. When all are zero, only the linear path and its prior are used."""

    def __init__(self, config: MRCDMConfig) -> None:
        super().__init__()
        variable_count, scale_count = config.variable_count, config.architecture.scale_count
        # Offsets to the log slopes: one for all four, one for each, and one for each knot along the horizon.
        self.log_width = nn.Parameter(torch.zeros(variable_count, 1, 1))
        self.log_shape = nn.Parameter(torch.zeros(variable_count, 4, 1))
        self.log_growth = nn.Parameter(torch.zeros(variable_count, 1, KNOT_COUNT))
        self.exponent_logits = nn.Parameter(torch.zeros(variable_count, 2))
        self.tail_logit = nn.Parameter(torch.zeros(variable_count, 1, 1))
        self.phase_blend_weight = nn.Parameter(torch.zeros(1))
        self.encoder_blend_weights = nn.Parameter(torch.zeros(2))  # for the mean, and for the slopes
        # Added to `encoder_blend_weights[0]`.
        self.scale_blend_offsets = nn.Parameter(torch.zeros(variable_count, scale_count, 1))
        knot_positions = torch.linspace(0, 1, config.horizon).sqrt() * (KNOT_COUNT - 1)
        self.growth_basis = nn.Buffer(
            (1 - (knot_positions - torch.arange(KNOT_COUNT)[:, None]).abs()).relu(), persistent=False
        )
        self.normal_quantiles = nn.Buffer(torch.special.ndtri((torch.arange(100) + 0.5) / 100), persistent=False)
