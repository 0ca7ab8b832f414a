"""Fit, sample, save and load MR-CDM as published. A series is a float64 (variables, time) array, with NaN for gaps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from t2sfast.data.windows import find_complete_starts
from t2sfast.forecasting.paper_diffusion import DenoisingObjective, sample_futures
from t2sfast.forecasting.preprocessing import interpolate_gaps, sample_indices
from t2sfast.forecasting.serialization import FORECASTER_FORMAT, PAPER_KIND, WEIGHTS_FILE, read_weights, write_arrays
from t2sfast.forecasting.training.schedule import BoundedTrainingConfig
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig
from t2sfast.models.mrcdm.paper_model import PaperMRCDM
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.utils.model_directory import PathLike

BATCH_SIZE, LEARNING_RATE, EPOCH_COUNT = 16, 1e-3, 50  # the paper's appendix A.1
MIN_STEPS = 1000  # for small data sets, on which EPOCH_COUNT epochs are too few to learn to denoise
VALIDATION_FRACTION = 1 / 8  # the paper's 70/10 split
MAX_VALIDATION_WINDOWS = 512
MAX_Z_SCORE = 1e4  # of a history value; keeps float32 activations finite
MAX_VARIABLES = 32  # each adds five image channels to a U-Net of fixed width
CPU_PIXELS_PER_BATCH, GPU_PIXELS_PER_BATCH = 160_000, 10_000_000  # over all channels


@dataclass(frozen=True)
class TrainingWindows:
    values: np.ndarray  # (variables, time): all series, each followed by NaN
    starts: np.ndarray  # the first index of each window without NaN
    length: int

    @classmethod
    def from_series(cls, series: Sequence[np.ndarray], config: PaperConfig, name: str) -> "TrainingWindows":
        separator, length = np.full((config.variable_count, 1), np.nan), config.context + config.horizon
        values = np.hstack([part for matrix in series for part in (interpolate_gaps(matrix), separator)])
        starts = find_complete_starts(values.sum(0), length)
        if not len(starts):
            raise ValueError(
                f"config='paper' needs a series of at least {length:,} points in {name} (context={config.context} plus "
                f"horizon={config.horizon}); reduce them, or use the default config"
            )
        return cls(values, starts, length)

    def split_validation(self, horizon: int) -> tuple["TrainingWindows", "TrainingWindows | None"]:
        """Hold out the last windows. Training futures end before theirs begin, unless too few windows would remain."""
        validation_count = int(VALIDATION_FRACTION * len(self.starts))
        training_starts = self.starts[self.starts + horizon <= self.starts[-validation_count]]
        if not validation_count or 2 * len(training_starts) < len(self.starts):
            return self, None
        return (
            TrainingWindows(self.values, training_starts, self.length),
            TrainingWindows(self.values, self.starts[-validation_count:], self.length),
        )

    def gather_batch(self, indices: np.ndarray, model: PaperMRCDM) -> Tensor:
        """Return the z-scores (windows, variables, length) of the windows at `indices`."""
        windows = self.values[:, self.starts[indices, None] + np.arange(self.length)]
        return _to_z_scores(windows.swapaxes(0, 1), model)


def fit_paper_model(
    config: PaperConfig,
    series: Sequence[np.ndarray],
    validation: Sequence[np.ndarray] | None = None,
    *,
    device: torch.device,
    seed: int = 0,
    steps: int | None = None,
    seconds: float = 300,
    progress: bool = False,
) -> PaperMRCDM:
    """Train a model from scratch, and keep the checkpoint with the lowest validation loss.

    Args:
        config: The window sizes and the architecture.
        series: The training series.
        validation: Later series. Default: None, which holds out the last eighth of the windows.
        device: The device to train on.
        seed: The seed of the initial weights, the batches and the noise. Default: 0.
        steps: The number of training steps, which overrides `seconds`. Default: None, for 50 epochs.
        seconds: The time limit. Default: 300.
        progress: Whether to show a progress bar. Default: False.

    Returns:
        The trained model, on `device`.
    """
    if steps == 0:
        raise ValueError("config='paper' has no pretrained weights, so steps must be at least 1")
    if config.variable_count > MAX_VARIABLES:
        raise ValueError(
            f"config='paper' models up to {MAX_VARIABLES} variables jointly, and y has {config.variable_count:,}; "
            "pass them as separate series"
        )
    training_windows = TrainingWindows.from_series(series, config, "y")
    if validation is None:
        training_windows, validation_windows = training_windows.split_validation(config.horizon)
    else:
        validation_windows = TrainingWindows.from_series(validation, config, "validation")
    window_count = len(training_windows.starts)
    values = training_windows.values[:, : training_windows.starts[-1] + training_windows.length]
    mean, std = np.nanmean(values, 1, keepdims=True), np.nanstd(values, 1, keepdims=True)
    with fork_seeded_rng(seed):
        model = PaperMRCDM(config)
        model.mean.copy_(torch.from_numpy(mean))
        model.std.copy_(torch.from_numpy(std))
        objective = DenoisingObjective(model.to(device))

    def iterate_batches(step_range: range) -> Iterator[Tensor]:
        rng = np.random.default_rng(seed)
        return (training_windows.gather_batch(rng.integers(window_count, size=BATCH_SIZE), model) for _ in step_range)

    def compute_validation_loss() -> float:
        assert validation_windows is not None
        indices = sample_indices(len(validation_windows.starts), MAX_VALIDATION_WINDOWS)
        generator = torch.Generator(device).manual_seed(0)  # every checkpoint is scored on the same noise
        batches = validation_windows.gather_batch(indices, model).split(BATCH_SIZE)
        return sum(len(batch) * float(sum(objective(batch, generator).values())) for batch in batches) / len(indices)

    if steps is None:
        steps = max(EPOCH_COUNT * window_count // BATCH_SIZE, MIN_STEPS)
        schedule: TrainingConfig = BoundedTrainingConfig(LEARNING_RATE, steps, seconds, seed)
    else:
        schedule = TrainingConfig(LEARNING_RATE, steps, seed=seed)
    run_training_loop(
        objective,
        iterate_batches,
        schedule,
        validate=compute_validation_loss if validation_windows else None,
        progress="MR-CDM" if progress else None,
    )
    return model.requires_grad_(False)


@torch.inference_mode()
def sample_paper_paths(
    model: PaperMRCDM, histories: Sequence[np.ndarray], keys: Sequence[int] | np.ndarray, sample_count: int, seed: int
) -> np.ndarray:
    """Sample the futures of several histories.

    Args:
        model: A trained model.
        histories: Series of any length, with at least one known value per variable.
        keys: One noise key per history, from 0 to 2**63 - 1.
        sample_count: The number of paths per history.
        seed: The noise seed.

    Returns:
        A float64 array of shape (histories, variables, sample_count, horizon), in the data's units.
    """
    config, noise_rows = model.config, np.asarray(keys, np.int64)
    contexts = np.array([[_fill_context(row, config.context) for row in history] for history in histories])
    z_scores = _to_z_scores(contexts.reshape(-1, config.variable_count, config.context), model)
    pixel_limit = CPU_PIXELS_PER_BATCH if z_scores.is_cpu else GPU_PIXELS_PER_BATCH
    batch_size = max(pixel_limit // math.prod(model.transform.image_shape), 1)
    paths = np.empty((len(histories), config.variable_count, sample_count, config.horizon))
    path_count = len(histories) * sample_count
    for start in range(0, path_count, batch_size):
        rows, samples = np.divmod(np.arange(start, min(start + batch_size, path_count)), sample_count)
        futures = sample_futures(model, z_scores[rows.tolist()], (seed, noise_rows[rows], samples))
        paths[rows, :, samples] = (model.mean + model.std * futures).cpu().numpy()
    return paths


def _fill_context(values: np.ndarray, context: int) -> np.ndarray:
    """Return the last `context` points. Gaps are interpolated, and the first and last known values are extended."""
    known_indices = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values) - context, len(values)), known_indices, values[known_indices])


def _to_z_scores(values: np.ndarray, model: PaperMRCDM) -> Tensor:
    """`values` is (batch, variables, time). A variable that was constant in training has `std` 0."""
    offsets = torch.from_numpy(values).to(model.mean.device) - model.mean
    return (offsets / model.std.where(model.std > 0, torch.inf)).clamp(-MAX_Z_SCORE, MAX_Z_SCORE).float().contiguous()


def save_paper_model(model: PaperMRCDM, directory: PathLike, columns: list[str] | None) -> None:
    """Save a model atomically.

    Args:
        model: A trained model.
        directory: The output directory. It must be new, empty or a saved forecaster, which is replaced.
        columns: The variables' names, or None.
    """
    with FORECASTER_FORMAT.write(directory, PAPER_KIND, asdict(model.config) | {"columns": columns}) as temporary_path:
        weights = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
        write_arrays(temporary_path / WEIGHTS_FILE, weights)


def load_paper_model(directory: Path) -> tuple[PaperMRCDM, list[str] | None]:
    """Load a model on the CPU.

    Args:
        directory: A directory that `save_paper_model` wrote.

    Returns:
        The model, and the variables' names or None.
    """
    with FORECASTER_FORMAT.read(directory, PAPER_KIND) as config, fork_seeded_rng(0):
        columns, fields = config.pop("columns"), config.pop("architecture")
        architecture = PaperArchitecture(**fields | {"windows": tuple(fields["windows"])})
        model = PaperMRCDM(PaperConfig(**config, architecture=architecture))
        model.load_state_dict({name: torch.from_numpy(array) for name, array in read_weights(directory).items()})
        return model.requires_grad_(False), columns
