"""The networks of a forecaster of release 0.1.0. Values are in units of each history's standard deviation."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.mrcdm.config import MRCDMConfig
from t2sfast.models.mrcdm.denoiser import Denoiser
from t2sfast.models.mrcdm.encoder import Encoder, LinearPath, PhaseHead
from t2sfast.models.mrcdm.images import decompose_series
from t2sfast.models.mrcdm.marginals import Calibration, Marginals


class HistoryEncoding(NamedTuple):
    """The output of `MRCDM.encode_history`. Each shape is preceded by (batch, variables)."""

    linear_forecast: Tensor  # (horizon)
    log_scale: Tensor  # (horizon): of the linear forecast's error
    log_scale_features: Tensor  # (2): the log scale of the innovations, and of the window
    phase_corrections: Tensor  # (4, horizon): the phase head's corrections to the log slopes
    tokens: Tensor  # (scales, width)
    pooled_embedding: Tensor  # (width)
    encoder_corrections: Tensor  # (3, horizon): to the mean, the lower log slopes and the upper log slopes


class MRCDM(nn.Module):
    def __init__(self, config: MRCDMConfig) -> None:
        super().__init__()
        self.config = config
        self.linear, self.phase_head, self.encoder = LinearPath(config), PhaseHead(), Encoder(config)
        self.calibration, self.denoiser = Calibration(config), Denoiser(config)

    def encode_history(self, history: Tensor, lengths: Tensor, features: Tensor, backend: str) -> HistoryEncoding:
        """`history` is (batch, variables, time), of which the last `lengths` (batch, variables) points are valid."""
        context = self.config.context
        history = F.pad(history, (context, 0))[..., -context:]
        positions, start_index = torch.arange(context, device=history.device), (context - lengths)[..., None]
        history = history.gather(-1, torch.maximum(positions, start_index))
        linear_forecast, log_scale, log_innovation_scale, short_history_correction = self.linear(history, lengths)
        log_scale_features = torch.stack(
            [log_innovation_scale, features[..., 1] + features[..., 0] * short_history_correction], -1
        )
        features = torch.cat([features, log_innovation_scale[..., None], (lengths / context).log()[..., None]], -1)
        components = (
            decompose_series(history, self.config.architecture, backend) * (positions >= start_index)[:, :, None]
        )
        return HistoryEncoding(
            linear_forecast,
            log_scale,
            log_scale_features,
            self.phase_head(history, lengths, self.linear.period, linear_forecast, log_scale),
            *self.encoder(components, features),
        )

    def compute_marginals(self, encoding: HistoryEncoding, backend: str) -> Marginals:
        calibration, architecture = self.calibration, self.config.architecture
        blend_weights = calibration.encoder_blend_weights
        # Exponents in (0, 1) keep the error scale between proportional to the window's scale and independent of it,
        # so that it extrapolates safely.
        log_innovation_scale, log_window_scale = encoding.log_scale_features.chunk(2, -1)
        innovation_exponent, window_exponent = (4 * calibration.exponent_logits - 1).sigmoid().chunk(2, -1)
        log_scale = encoding.log_scale + innovation_exponent * log_innovation_scale - window_exponent * log_window_scale
        mean_shift, lower, upper = encoding.encoder_corrections.unbind(2)
        mean_shift = mean_shift * log_scale.exp()
        scale_weights = blend_weights[0] + calibration.scale_blend_offsets
        shifts = scale_weights * decompose_series(mean_shift, architecture, backend)
        mean = (decompose_series(encoding.linear_forecast, architecture, backend) + shifts).sum(2, keepdim=True)
        phase_term = calibration.phase_blend_weight * encoding.phase_corrections
        encoder_term = blend_weights[1] * torch.stack([lower, lower, upper, upper], 2)
        log_slopes = (
            log_scale[:, :, None]
            + calibration.log_width
            + calibration.log_shape
            + calibration.log_growth @ calibration.growth_basis
            + (phase_term + encoder_term).clamp(-6, 4)
        )
        # The blend is treated as a mixture of the forecasts with and without `mean_shift`, which adds this variance.
        mixture_variance = (blend_weights[0] * (1 - blend_weights[0])).relu() * mean_shift[:, :, None].square()
        return Marginals.from_mean(
            mean,
            ((2 * log_slopes).exp() + mixture_variance).sqrt(),
            0.01 + 0.8 * (2 * calibration.tail_logit - 1).sigmoid(),
            calibration.normal_quantiles,
        )
