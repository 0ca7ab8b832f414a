"""A caption-conditioned mixture over the level and amplitude of a series, within the range of the training data.

If a caption has no values, the denoiser generates only the series' shape, on the unit scale. Its level and amplitude
are sampled from this mixture, so that "idle" and "under load" can differ in level as they do in the data. The same
applies to a caption whose numbers are unrelated to the series, as in a news report.
"""

import torch
from torch import Tensor, nn

from t2sfast.models.t2s.control_signals import MIN_RELATIVE_PROBABILITY, sample_min_p
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.tokenization.number_roles import Role

COMPONENT_COUNT = 48
OUTLIER_DISTANCE = 2  # in multiples of the data's range, measured from its midpoint


class ScalePrior(nn.Module):
    """Each component is uniform over a box in (center, log half range), both as fractions of the data's range."""

    def __init__(self, word_dim: int, condition_dim: int) -> None:
        super().__init__()
        self.component_head = nn.Linear(word_dim + condition_dim + 1, COMPONENT_COUNT)
        self.role_rejection_head = nn.Linear(word_dim + 2, 2)
        # (COMPONENT_COUNT, 2, 2): each box's midpoint and side lengths.
        self.components = nn.Buffer(torch.zeros(COMPONENT_COUNT, 2, 2))

    @staticmethod
    def compute_caption_features(word_vectors: Tensor, text: TokenBatch) -> Tensor:
        mean, log_length = text.packing.mean_pool(word_vectors), text.packing.offsets.diff()[:, None].log()
        return torch.cat([mean, mean.norm(dim=1, keepdim=True), 2 * log_length], 1)

    def filter_roles(self, roles: Tensor, word_vectors: Tensor, text: TokenBatch, bounds: Tensor) -> Tensor:
        """Reset the roles that would give a wrong scale to `Role.OTHER`: all of a caption's, or only its outliers'."""
        logits = self.role_rejection_head(self.compute_caption_features(word_vectors, text))
        reject_all, reject_outliers = (logits[text.packing.sequence_ids] > 0).unbind(1)
        (low, high), is_value = bounds, roles == Role.VALUE
        is_outlier = (text.numbers - is_value * (low + high) / 2).abs() > OUTLIER_DISTANCE * (high - low)
        return roles * ~(
            (reject_all & (is_value | (roles >= Role.SIZE)))
            | (reject_outliers & is_outlier & (is_value | (roles == Role.SIZE)))
        )

    @staticmethod
    def compute_features(word_vectors: Tensor, text: TokenBatch, pooled_embedding: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat([text.packing.mean_pool(word_vectors), pooled_embedding, lengths.log()[:, None] - 4], 1)

    def forward(self, logits: Tensor, uniform_noise: Tensor) -> tuple[Tensor, Tensor]:
        """Sample each row's offset and gain, which map [-1, 1] into [0, 1], the data's normalized range."""
        indices = sample_min_p(logits, uniform_noise[:, :1], MIN_RELATIVE_PROBABILITY / 4)
        midpoint, side_lengths = self.components[indices].unbind(1)
        offset, log_gain = (midpoint + side_lengths * (uniform_noise[:, 1:] - 0.5)).unbind(1)
        gain = log_gain.exp().clamp(max=0.5)
        return offset.clamp(gain, 1 - gain), gain
