"""Fit the two heads of `ScalePrior`: the mixture over level and amplitude, and the rejection of number roles."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.captions.corpus.example import Example
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.scale_prior import COMPONENT_COUNT, ScalePrior
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.tokenization.number_roles import Role
from t2sfast.training.dataloader import CollatedBatch, build_training_batch
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.training.losses import encode_captions

MIN_HALF_RANGE = 1e-9  # as a fraction of the data's range; it applies to constant series
NEGATIVE_EXAMPLE_COUNT = 400  # synthetic captions, whose roles must not be rejected


@torch.no_grad()
def fit_role_rejection(
    model: T2S, labeled_examples: list[tuple[Example, bool]], corpus: Corpus, reject_outliers: bool
) -> None:
    """Fit both logits of `role_rejection_head`, given the user's examples and whether their roles were corrected.

    The first logit is positive for captions without a value of their series. If `reject_outliers`, the second is
    positive for captions that resemble the user's.
    """
    captions = [example.caption for example, _ in labeled_examples]
    labels = [  # 1 is positive, -1 is negative and 0 is unknown
        (-1 if Role.VALUE in (example.roles or ()) else int(is_corrected), int(reject_outliers))
        for example, is_corrected in labeled_examples
    ]
    head, word_embedding = model.scale_prior.role_rejection_head, model.word_embedding
    head.weight.zero_()
    head.bias.fill_(-1)
    if np.max(labels) > 0:
        captions += [example.caption for example in corpus.draw_batch(NEGATIVE_EXAMPLE_COUNT, 0, 0)]
        text = TokenBatch.from_tokens(word_embedding.tokenizer(captions), head.weight.device)
        signs = torch.tensor(labels + [(-1, -1)] * (len(captions) - len(labels)), device=head.weight.device)
        features, has_positives = (
            ScalePrior.compute_caption_features(word_embedding(text.ids), text),
            (signs > 0).any(0),
        )
        _fit_linear(head, features, lambda x: (F.softplus(-signs * x) * signs.abs() * has_positives).mean(0).sum())


@torch.no_grad()
def compute_mixture_features(model: T2S, batch: CollatedBatch, runtime: Runtime) -> Tensor:
    """The mixture is never sampled for a caption with an explicit scale, so such rows keep only the length feature."""
    device_batch = build_training_batch(model, batch)
    output, text = encode_captions(model, device_batch, runtime), device_batch.text
    features = ScalePrior.compute_features(
        model.word_embedding(text.ids), text, output.pooled_embedding, device_batch.layout.span_lengths
    )
    features[output.normalization.has_explicit_scale, :-1] = 0
    return features


@torch.no_grad()
def fit_mixture(prior: ScalePrior, features: Tensor, ranges: Tensor) -> None:
    """`ranges` (rows, 2) is the minimum and maximum of each series, as fractions of the data's range."""
    points = torch.stack([ranges.mean(1), (ranges.diff()[:, 0] / 2).clamp(min=MIN_HALF_RANGE).log()], 1)
    labels = _cluster_points(points)
    index, defaults = labels[:, None].expand_as(points), points[:1].repeat(COMPONENT_COUNT, 1)
    low, high = (defaults.scatter_reduce(0, index, points, op, include_self=False) for op in ("amin", "amax"))
    prior.components.copy_(torch.stack([(low + high) / 2, high - low], 1))
    prior.component_head.weight.zero_()
    prior.component_head.bias.copy_((labels.bincount(minlength=COMPONENT_COUNT) + 1e-9).log())
    _fit_linear(prior.component_head, features, partial(F.cross_entropy, target=labels.to(features.device)))


def _cluster_points(points: Tensor) -> Tensor:
    """Return k-means labels. Farthest-point initialization prevents a cluster from spanning a gap in the data."""
    points = (points - points.mean(0)) / points.std(0, correction=0).clamp(min=1e-12)
    centers = points[:1]
    for _ in range(COMPONENT_COUNT - 1):
        centers = torch.cat([centers, points[torch.cdist(points, centers).amin(1).argmax(), None]])
    for _ in range(10):
        labels = torch.cdist(points, centers).argmin(1)
        centers = centers.scatter_reduce(0, labels[:, None].expand_as(points), points, "mean", include_self=False)
    return labels


class _RegressionObjective(nn.Module):
    def __init__(self, layer: nn.Linear, compute_loss: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.layer, self.compute_loss = layer.requires_grad_(True), compute_loss

    def forward(self, features: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        return {"regression": self.compute_loss(self.layer(features)) + 2e-3 * self.layer.weight.square().sum()}


def _fit_linear(layer: nn.Linear, features: Tensor, compute_loss: Callable[[Tensor], Tensor]) -> None:
    """Train `layer` on centered `features` with an L2 penalty, then fold their mean into the bias."""
    mean, config = features.mean(0), TrainingConfig(0.03, 150, warmup_steps=5)
    run_training_loop(_RegressionObjective(layer, compute_loss), lambda steps: (features - mean for _ in steps), config)
    layer.bias.sub_(layer.weight @ mean)
