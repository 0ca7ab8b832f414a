"""Fit a table model by flow matching on whitened windows."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from t2sfast.data.panel import Panel
from t2sfast.models.table.dit import TableDiT
from t2sfast.models.table.whitening import apply_spectral_matrices
from t2sfast.ops import Packing, Runtime
from t2sfast.synthesis.dataset import TableDataset, build_dataset
from t2sfast.synthesis.model import TorchTableModel, create_network
from t2sfast.training.checkpoint import TrainingState
from t2sfast.training.distributed import broadcast_object, get_rank, get_world_size, open_process_group
from t2sfast.training.finetune import MAX_MINUTES
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.utils.model_directory import PathLike
from t2sfast.utils.validation import is_iterable_argument, resolve_seed, validate_float, validate_integer

LEARNING_RATE = 6e-3
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, MIN_BATCH_WINDOWS = 1344, 16_384, 8
VALIDATION_BATCH_COUNT = 6
IMPUTED_WEIGHT = 0.1  # of a missing value in the loss
MAX_EPOCHS = 100  # passes over the windows, for a run that `minutes` limits. More would only memorize a short table.


class WindowBatch(NamedTuple):
    residuals: Tensor
    profile: Tensor
    calendar: Tensor
    weights: Tensor


@dataclass(frozen=True, kw_only=True)
class TableTrainingConfig(TrainingConfig):
    max_steps: float  # ends a time-based schedule early

    def compute_completed_fraction(self, state: TrainingState) -> float:
        fraction = super().compute_completed_fraction(state)
        return fraction if self.steps else max(fraction, min(1.0, state.step / self.max_steps))


class TableObjective(nn.Module):
    def __init__(self, network: TableDiT, runtime: Runtime) -> None:
        super().__init__()
        self.network, self.runtime = network, runtime
        self.whitening = torch.linalg.inv(network.coloring.double()).float()

    def forward(self, batch: WindowBatch, generator: torch.Generator) -> dict[str, Tensor]:
        network, count, device = self.network, len(batch.residuals), batch.residuals.device
        data = apply_spectral_matrices(batch.residuals, self.whitening, network.basis)
        noise = torch.randn(data.shape, generator=generator, device=device)
        strata = torch.arange(count, device=device) + torch.rand(count, generator=generator, device=device)
        angle = strata * (torch.pi / 2 / count)
        sin, cos = angle.sin()[:, None, None], angle.cos()[:, None, None]
        packing = Packing([network.config.token_count] * count, device)
        velocity = network(sin * data + cos * noise, angle, batch.profile, batch.calendar, packing, self.runtime)
        return {"flow": (batch.weights * (velocity - (cos * data - sin * noise)).square()).mean()}


def _sample_batch(
    dataset: TableDataset, starts: np.ndarray, count: int, seed: list[int], device: torch.device
) -> WindowBatch:
    statistics = dataset.statistics
    rows = np.random.default_rng(seed).choice(starts, (count, 1)) + np.arange(statistics.config.window_length)
    calendar = statistics.cycles.build_features(dataset.days[rows])
    weights = np.where(dataset.is_observed[rows], 1, np.float32(IMPUTED_WEIGHT))
    arrays = dataset.residuals[rows], dataset.profile[rows], calendar, weights
    return WindowBatch(*(torch.from_numpy(array).to(device) for array in arrays))


def _compute_fingerprint(panel: Panel, settings: tuple[Any, ...]) -> str:
    """Hash the inputs of a run. The hash is in its checkpoint's file name, so that no other run loads it."""
    digest = hashlib.sha256(repr(settings).encode())
    for segment in panel.series:
        digest.update(repr((segment.name, segment.times[0], segment.times[-1])).encode())
        digest.update(segment.values.tobytes() + segment.filled.tobytes())
    return digest.hexdigest()[:16]


def _validate_window_length(lengths: Any) -> int | None:
    if lengths is None:
        return None
    if not (lengths := list(lengths) if is_iterable_argument(lengths) else [lengths]):
        raise ValueError("lengths is empty; give at least one length, or None for the default")
    return max(validate_integer(length, "lengths", 2) for length in lengths)


@torch.inference_mode(False)
def fit_table_model(
    panel: Panel,
    lengths: Any,
    runtime: Runtime,
    device: torch.device,
    *,
    minutes: float,
    steps: int | None,
    seed: int,
    checkpoint: PathLike | None,
    progress: bool,
) -> TorchTableModel:
    """Return a model of `panel` that runs with `runtime` on `device`. See `Generator.fit_df` for the rest."""
    start_time, seed = time.monotonic(), resolve_seed(seed)
    steps = None if steps is None else validate_integer(steps, "steps", 1, 2**31 - 1)
    seconds = 60 * validate_float(minutes, "minutes", 0.001, MAX_MINUTES)
    dataset = build_dataset(panel, _validate_window_length(lengths))
    network = create_network(dataset.statistics, seed).to(device)
    objective = TableObjective(network, runtime.to_training_runtime())
    batch_tokens = GPU_BATCH_TOKENS if device.type == "cuda" else CPU_BATCH_TOKENS
    batch_size = max(MIN_BATCH_WINDOWS, batch_tokens // network.config.token_count)
    validation_batches = [
        _sample_batch(dataset, dataset.validation_starts, batch_size, [index], device)
        for index in range(VALIDATION_BATCH_COUNT if len(dataset.validation_starts) else 0)
    ]

    def compute_validation_loss() -> float:
        generator = torch.Generator(device).manual_seed(0)
        return float(np.mean([objective(batch, generator)["flow"].item() for batch in validation_batches]))

    def sample_training_batch(step: int) -> WindowBatch:
        return _sample_batch(dataset, dataset.training_starts, batch_size, [seed, step, get_rank()], device)

    with open_process_group(device):
        checkpoint_path = None
        if checkpoint is not None:
            settings = network.config, steps or seconds, seed, batch_size, get_world_size()
            fingerprint = _compute_fingerprint(panel, settings)
            checkpoint_path = Path(checkpoint) / f"{broadcast_object(fingerprint)}-table.checkpoint"
        config = TableTrainingConfig(
            LEARNING_RATE,
            steps,
            broadcast_object(max(seconds / 2, seconds - (time.monotonic() - start_time))),
            seed,
            warmup_steps=30,
            cooldown_fraction=0.7,
            validation_count=16,
            max_steps=MAX_EPOCHS * len(dataset.training_starts) / (batch_size * get_world_size()),
        )
        run_training_loop(
            objective,
            lambda step_range: map(sample_training_batch, step_range),
            config,
            checkpoint_path,
            validate=compute_validation_loss if validation_batches else None,
            progress="table" if progress else None,
        )
    return TorchTableModel(dataset.statistics, network, runtime)
