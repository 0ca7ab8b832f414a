"""The modules that process the history: the linear path, and the two networks that correct its forecast."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.models.mrcdm.config import FEATURE_COUNT, MRCDMConfig

CYCLE_COUNT = 8  # earlier seasonal cycles that the phase head samples


def _multiply_per_variable(x: Tensor, matrices: Tensor) -> Tensor:
    return (x.transpose(0, 1) @ matrices).transpose(0, 1)


class LinearPath(nn.Module):
    """The optimal linear forecast from a history of any length.

    The history's differences, latest first, are whitened by a triangular matrix. The first n innovations therefore
    depend only on the last n differences, and a short history is handled by masking the other innovations.
    """

    def __init__(self, config: MRCDMConfig) -> None:
        super().__init__()
        map_count, context, horizon = config.linear_map_count, config.context, config.horizon
        self.whitening_matrix = nn.Buffer(torch.zeros(map_count, context - 1, context - 1))
        # The last row is a bias.
        self.coefficients = nn.Buffer(torch.zeros(map_count, context, horizon))
        # For each history length: the log of the expected error at each step.
        self.log_scale = nn.Buffer(torch.zeros(map_count, context, horizon))
        # For each history length: the log of the window's expected standard deviation.
        self.log_window_std = nn.Buffer(torch.zeros(map_count, context))
        # The period of the dominant seasonality, or 1.
        self.period = nn.Buffer(torch.ones(map_count, dtype=torch.int64))

    def forward(self, history: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the forecast, the log scales of its error and of the innovations, and a short-history correction."""
        mask = torch.arange(1, history.shape[-1], device=history.device) < lengths[..., None]
        differences = (history[..., 1:] - history[..., :-1]).flip(-1)
        innovations = _multiply_per_variable(differences * mask, self.whitening_matrix) * mask
        forecast = history[..., -1:] + _multiply_per_variable(F.pad(innovations, (0, 1), value=1.0), self.coefficients)
        map_indices = torch.arange(history.shape[1], device=history.device) % len(self.whitening_matrix)
        log_window_std = self.log_window_std[map_indices, lengths - 1]
        log_innovation_scale = (innovations.abs().sum(-1) / (0.8 * (lengths - 1)) + 1e-9).log() + log_window_std
        return (
            forecast,
            self.log_scale[map_indices, lengths - 1] - log_window_std[..., None],
            log_innovation_scale.clamp(-3, 3),
            self.log_window_std[map_indices, -1] - log_window_std,
        )


class PhaseHead(nn.Module):
    """Corrects each step's slopes from the history's values at the same phase of earlier seasonal cycles.

    All steps share its few weights, so little data suffices to learn, for example, an intermittent evening peak.
    """

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(7, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4)
        )
        self.length_weight = nn.Parameter(torch.zeros(4))

    def forward(self, history: Tensor, lengths: Tensor, period: Tensor, forecast: Tensor, log_scale: Tensor) -> Tensor:
        context, horizon, period = history.shape[-1], forecast.shape[-1], period[:, None, None]
        steps, cycles = torch.arange(horizon, device=history.device), torch.arange(CYCLE_COUNT, device=history.device)
        cycle_lags = cycles[:, None] % (lengths[..., None, None] // period).clamp(min=1) + 1
        indices = (context + steps % period - cycle_lags * period).clamp(min=0)
        errors = history.gather(-1, indices.flatten(2)).reshape(indices.shape) - forecast[:, :, None]
        mean_error = errors.mean(2)
        statistics = errors.amin(2), mean_error, errors.amax(2), (errors - mean_error[:, :, None]).abs().mean(2)
        inputs = torch.stack([*statistics, forecast, log_scale, (steps / horizon).sqrt().expand_as(forecast)], -1)
        return (
            self.layers(inputs.clamp(-5, 5)) + self.length_weight * (lengths / context).log()[..., None, None]
        ).mT / 2


class Encoder(nn.Module):
    """Outputs one token per scale, a pooled embedding, and corrections to the mean and the lower and upper slopes."""

    def __init__(self, config: MRCDMConfig) -> None:
        super().__init__()
        scale_count, width = config.architecture.scale_count, 4 * config.architecture.width
        variable_count, context = config.variable_count, config.context
        self.input_projection = nn.Parameter(torch.randn(scale_count, context, width // scale_count) / context**0.5)
        # The two extra features are the log innovation scale and the log history length.
        self.feature_projection = nn.Linear(FEATURE_COUNT + 2, width)
        self.variable_embedding = nn.Parameter(torch.zeros(variable_count, width))
        self.mixing_weight = nn.Parameter(torch.zeros(variable_count, width)) if variable_count > 1 else None
        self.layers = nn.ModuleList(
            nn.ModuleList([nn.Linear(width, width), nn.Linear(width, width)]) for _ in range(config.architecture.depth)
        )
        self.head = nn.Linear(width, 3 * config.horizon)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, components: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`components` is (batch, variables, scales, context)."""
        tokens = torch.einsum("bksl,slw->bksw", components, self.input_projection)
        x = tokens.flatten(2) + self.feature_projection(features) + self.variable_embedding
        for index, (hidden_layer, output_layer) in enumerate(self.layers):  # type: ignore[misc]
            x = x + output_layer(F.gelu(hidden_layer(x)))  # type: ignore[has-type]
            if index == 0 and self.mixing_weight is not None:  # add a weighted mean over the variable axis
                x = x + (x * self.mixing_weight).mean(1, keepdim=True)
        return tokens, x, self.head(x).unflatten(-1, (3, -1)) / 4
