"""The training losses of the pretrained forecaster."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from t2sfast.forecasting.features.inputs import ZERO_FRACTION_INDEX
from t2sfast.forecasting.marginals import compute_normal_scores
from t2sfast.forecasting.paths import build_path_features, pad_to_tiles, to_angle
from t2sfast.forecasting.pinball import compute_pinball_loss
from t2sfast.forecasting.training.windows import Examples, select_examples
from t2sfast.models.forecast.config import QUANTILE_LEVELS
from t2sfast.models.forecast.path_denoiser import PathDenoiser
from t2sfast.models.forecast.quantile_network import QuantileNetwork
from t2sfast.ops import Runtime

MIN_WIDTH = 0.05  # in the network's units; limits the weight of a window that is predicted almost exactly
LOSS_KNEE = 100  # beyond this, which only gross outliers reach, the loss grows logarithmically
MAX_SCORE = 3.5


def to_tensors(arrays: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    return [torch.as_tensor(array).to(device) for array in arrays]


def _measure_widths(quantiles: Tensor, inputs: list[Tensor]) -> Tensor:
    """An intermittent series also counts its history's range. Otherwise a forecast of zero would have so small a
    width that every demand was an outlier, beyond `LOSS_KNEE`, and training would not correct it.
    """
    _, _, statistics, step_features = inputs
    history_range = step_features[..., -1] - step_features[..., -len(QUANTILE_LEVELS)]
    intermittent_width = statistics[:, ZERO_FRACTION_INDEX, None] * history_range / 8
    return torch.maximum((quantiles[..., -2] - quantiles[..., 1]) / 4, intermittent_width) + MIN_WIDTH


class QuantileObjective(nn.Module):
    """The pinball loss, divided by each window's predicted interval width.

    The divisor does not depend on the targets, so the loss is still minimized by the true quantiles.
    """

    def __init__(self, network: QuantileNetwork) -> None:
        super().__init__()
        self.network = network
        levels = torch.tensor(QUANTILE_LEVELS, device=network.head.weight.device)
        self.levels = nn.Buffer(levels, persistent=False)
        self.level_weights = nn.Buffer((levels * (1 - levels)) ** -0.5 / len(levels), persistent=False)

    @torch.no_grad()
    def compute_widths(self, examples: Examples) -> Tensor:
        inputs = to_tensors(examples[:4], self.levels.device)
        return _measure_widths(self.network(*inputs, Runtime())[0], inputs)

    def forward(
        self, examples: Examples, generator: torch.Generator | None = None, widths: Tensor | None = None
    ) -> dict[str, Tensor]:
        """To compare two networks, pass the same `widths` to both."""
        *inputs, targets, units, _ = to_tensors(examples, self.levels.device)
        quantiles, is_known = self.network(*inputs, Runtime())[0], ~targets.isnan()
        losses = compute_pinball_loss(targets.nan_to_num()[..., None] - quantiles, self.levels) @ self.level_weights
        widths = _measure_widths(quantiles.detach(), inputs) if widths is None else widths
        losses = losses * is_known * units / (widths * units).mean(1, keepdim=True)
        return {"pinball": (LOSS_KNEE * (losses / LOSS_KNEE).log1p()).sum() / is_known.sum().clamp(min=1)}


class PathExamples(NamedTuple):
    """Windows of one padded length, for the denoiser."""

    scores: np.ndarray  # (rows, padded steps): the targets' normal scores under the predicted marginals
    features: np.ndarray  # (rows, PATH_FEATURE_COUNT, padded steps)
    embedding: np.ndarray  # (rows, width)


@torch.no_grad()
def build_path_examples(network: QuantileNetwork, examples: Examples, rng: np.random.Generator) -> PathExamples:
    """`examples` has consecutive steps. A target that stands for an interval gets a random score within it."""
    examples = select_examples(examples, ~np.isnan(examples.targets).any(1))
    outputs = network(*to_tensors(examples[:4], network.head.weight.device), Runtime())
    quantiles, embedding = (tensor.cpu().numpy() for tensor in outputs)
    bounds = [compute_normal_scores(quantiles, examples.targets + sign * examples.resolutions) for sign in (-1, 1)]
    lower, upper = (torch.special.ndtr(torch.from_numpy(bound.clip(-MAX_SCORE, MAX_SCORE))) for bound in bounds)
    scores = torch.special.ndtri(lower + (upper - lower) * torch.from_numpy(rng.random(lower.shape))).numpy()
    return PathExamples(pad_to_tiles(scores), build_path_features(quantiles, examples.units), embedding)


class PathObjective(nn.Module):
    """Flow matching on the path of `forecasting.paths`."""

    def __init__(self, denoiser: PathDenoiser) -> None:
        super().__init__()
        self.denoiser = denoiser

    def forward(self, examples: PathExamples, generator: torch.Generator) -> dict[str, Tensor]:
        scores, features, embedding = to_tensors(examples, generator.device)
        data, mask = scores[:, None], features[:, :1]
        noise = torch.randn(data.shape, generator=generator, device=data.device) * mask
        angle = to_angle(torch.rand(len(data), 1, generator=generator, device=data.device))
        sin, cos = angle.sin()[..., None], angle.cos()[..., None]
        errors = self.denoiser(sin * data + cos * noise, angle, features, embedding, "auto") - (
            cos * data - sin * noise
        )
        return {"velocity": errors.square().sum() / mask.sum()}
