"""The stages of T2S training, and the runner that both fine-tuning and the pretraining recipe use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from t2sfast.models.t2s.model import T2S
from t2sfast.ops.runtime import Runtime
from t2sfast.training.dataloader import iterate_with_echoing
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.training.losses import (
    AutoencoderObjective,
    DistillationObjective,
    FlowMatchingObjective,
    PooledDenoisingObjective,
    TrainingObjective,
)


@dataclass(frozen=True, kw_only=True)
class StageConfig(TrainingConfig):
    name: str  # "vae", "flow" or "distil". Seeds and checkpoint file names are derived from it.
    batch_size: int
    echo_factor: int = 1  # optimizer steps per new batch
    time_fraction: float = 1.0  # of the time budget of a fine-tuning run
    replay_count: int = 0  # synthetic examples added to each batch of a user's pairs, to prevent forgetting


def create_objective(name: str, model: T2S, runtime: Runtime, seed: int, **flow_options: bool) -> TrainingObjective:
    """Create the objective of stage `name`, on the device of `model`. `flow_options` go to `FlowMatchingObjective`."""
    if name == "vae":
        return AutoencoderObjective(model, runtime)
    if name == "distil":
        return DistillationObjective(model, runtime, seed)
    if not model.config.dit.use_token_conditioning:
        return PooledDenoisingObjective(model, runtime)
    with fork_seeded_rng(seed):
        return FlowMatchingObjective(model, runtime, **flow_options).to(next(model.parameters()).device)


def run_stage(
    stage: StageConfig,
    objective: TrainingObjective,
    sample_batch: Callable[[int], Any],
    checkpoint_path: Path | None,
    *,
    validation_batches: Sequence[Any] = (),
    workers: int = 0,
    deadline: float = torch.inf,
    progress: bool = False,
) -> bool:
    """Train `objective` on `sample_batch(0)`, `sample_batch(1)` and so on, which `workers` processes compute.

    With `validation_batches`, the stage keeps the weights that have the lowest "flow" loss on them. Return False if
    `deadline` passed before the stage finished.
    """
    prepared_batches = [objective.prepare_batch(batch, 0) for batch in validation_batches]

    def compute_validation_loss() -> float:
        generator = torch.Generator(next(objective.parameters()).device).manual_seed(0)
        return float(np.mean([objective(batch, generator)["flow"].item() for batch in prepared_batches]))

    return run_training_loop(
        objective,
        partial(
            iterate_with_echoing, sample_batch, objective.prepare_batch, echo_factor=stage.echo_factor, workers=workers
        ),
        stage,
        checkpoint_path,
        validate=compute_validation_loss if prepared_batches else None,
        deadline=deadline,
        progress=stage.name if progress else None,
    )
