"""Fit a T2S model to a user's pairs: the autoencoder if it is untrained, the denoiser, its student, the scale prior."""

import hashlib
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.stored_names import to_stored_key
from t2sfast.ops.runtime import Runtime
from t2sfast.training.dataloader import CollatedBatch, build_scaled_batch, collate_examples
from t2sfast.training.dataset import PairDataset, build_dataset
from t2sfast.training.distributed import broadcast_object, get_rank, get_world_size, open_process_group
from t2sfast.training.initialization import copy_model, is_untrained
from t2sfast.training.losses import DISTILLED_STEPS
from t2sfast.training.pseudo_labels import PseudoLabeler
from t2sfast.training.scale_prior import compute_mixture_features, fit_mixture, fit_role_rejection
from t2sfast.training.stages import StageConfig, create_objective, run_stage
from t2sfast.utils.validation import RowError, resolve_seed, validate_float, validate_integer

MAX_MINUTES = 60 * 24 * 365
VALIDATION_BATCHES = 6  # the size of the validation subset, in training batches
MIXTURE_ROWS, ROLE_REJECTION_ROWS, CHUNK_ROWS, REFERENCE_CAPTION_TOKENS = 768, 256, 64, 128
MAX_TAGGER_ERROR_RATE = 0.05  # above this fraction of rows with corrected roles, the tagger is also trained

_create_stage = partial(StageConfig, warmup_steps=20, cooldown_fraction=0.8, validation_count=6)
COMPACT_FINETUNE_STAGES = (
    _create_stage(4e-4, name="flow", time_fraction=0.62, batch_size=28, replay_count=16),
    _create_stage(1e-4, name="distil", time_fraction=0.32, batch_size=24, replay_count=24, echo_factor=3),
)
COMPACT_SCRATCH_STAGES = (
    _create_stage(1e-3, name="vae", time_fraction=0.04, batch_size=48, echo_factor=4),
    _create_stage(2e-3, name="flow", time_fraction=0.65, batch_size=32),
    _create_stage(3e-4, name="distil", time_fraction=0.25, batch_size=48, echo_factor=3),
)
PAPER_FINETUNE_STAGES = (_create_stage(2e-4, name="flow", time_fraction=0.97, batch_size=8),)
PAPER_SCRATCH_STAGES = (
    _create_stage(1e-3, name="vae", time_fraction=0.17, batch_size=32),
    _create_stage(2e-3, name="flow", time_fraction=0.8, batch_size=8),
)


class ValidationError(ValueError):
    def __init__(self, row: int, message: str) -> None:
        super().__init__(f"validation row {row}: {message}")
        self.row, self.message = row, message


@torch.inference_mode(False)
def fit_model(
    model: T2S,
    runtime: Runtime,
    data: tuple[Any, Any, Any],
    validation: Any,
    minutes: float,
    steps: int | None,
    seed: int,
    checkpoint: str | os.PathLike[str] | None,
    progress: bool,
) -> T2S:
    """Return a fitted copy of `model`. `data` is (captions, series, embeddings); see `Generator.fit` for the rest."""
    start_time, config, from_scratch = time.monotonic(), model.config, is_untrained(model)
    steps = None if steps is None else validate_integer(steps, "steps", 1, 2**31 - 1)
    seconds = 60 * validate_float(minutes, "minutes", 0.001, MAX_MINUTES)
    if from_scratch and not config.dit.use_token_conditioning and data[2] is not None:
        model = copy_model(model, config := replace(config, encoder=None))
    dataset, validation_dataset = build_dataset(model, *data), _build_validation_dataset(model, validation)
    distilled_steps = (config.distilled_steps or DISTILLED_STEPS) * config.dit.use_token_conditioning
    model = copy_model(model, replace(config, bounds=dataset.bounds, distilled_steps=distilled_steps))
    run = FinetuneRun(model, runtime, dataset, validation_dataset, seconds, steps, resolve_seed(seed), progress)
    with open_process_group(next(model.parameters()).device):
        if checkpoint is not None:
            run.checkpoint_prefix = Path(checkpoint) / broadcast_object(run.compute_fingerprint())
        run.seconds = broadcast_object(max(seconds / 2, seconds - (time.monotonic() - start_time)))
        (run.fit_compact_model if config.dit.use_token_conditioning else run.fit_paper_model)(from_scratch)
    return model.requires_grad_(True)


@dataclass
class FinetuneRun:
    model: T2S
    runtime: Runtime
    dataset: PairDataset
    validation_dataset: PairDataset | None
    seconds: float
    steps: int | None
    seed: int
    progress: bool
    checkpoint_prefix: Path | None = None

    def compute_fingerprint(self) -> str:
        """Hash all inputs of the run. The hash is in its checkpoints' file names, so that no other run loads them."""
        settings = self.model.config, self.steps or self.seconds, self.seed, get_world_size()
        digest = hashlib.sha256(to_stored_key(repr(settings)).encode())
        digest.update(save({to_stored_key(name): x.contiguous() for name, x in self.model.state_dict().items()}))
        for dataset in filter(None, (self.dataset, self.validation_dataset)):
            digest.update(dataset.compute_digest())
        return digest.hexdigest()[:16]

    def fit_paper_model(self, from_scratch: bool) -> None:
        for stage in PAPER_SCRATCH_STAGES if from_scratch else PAPER_FINETUNE_STAGES:
            self._train_stage(stage, lambda dataset, rows, *_: build_scaled_batch(self.model, dataset, rows))

    def fit_compact_model(self, from_scratch: bool) -> None:
        model, dataset = self.model, self.dataset
        labeler, corpus = PseudoLabeler(model, self.runtime), Corpus(None, model.word_embedding.entries)

        def build_batch(
            source: PairDataset, rows: np.ndarray, replay_count: int = 0, seed: int = 0, index: int = 0
        ) -> CollatedBatch:
            examples = labeler.label_rows(source, rows)[0] + corpus.draw_batch(replay_count, seed, index)
            return collate_examples(examples, model.word_embedding.tokenizer, model.config.grid)

        student_weights = model.distilled.state_dict()
        deltas = {name: student_weights[name] - weight for name, weight in model.flow.state_dict().items()}
        _, is_corrected = labeler.label_rows(dataset, dataset.select_subset(CHUNK_ROWS))
        train_tagger = bool(is_corrected.mean() > MAX_TAGGER_ERROR_RATE)
        for stage in COMPACT_SCRATCH_STAGES if from_scratch else COMPACT_FINETUNE_STAGES:
            if stage.name == "distil":  # initialize the student as the new teacher plus its difference from the old one
                model.distilled.load_state_dict({name: x + deltas[name] for name, x in model.flow.state_dict().items()})
            self._train_stage(stage, build_batch, use_auxiliary_head=from_scratch, train_tagger=train_tagger)

        chunks = _split_rows(dataset.select_subset(self._scale_row_count(ROLE_REJECTION_ROWS)))
        labeled_examples = [pair for rows in chunks for pair in zip(*labeler.label_rows(dataset, rows), strict=True)]
        fit_role_rejection(model, labeled_examples, corpus, reject_outliers=train_tagger)

        rows = dataset.select_subset(self._scale_row_count(MIXTURE_ROWS))
        rows = rows[np.argsort([len(dataset.series[row]) for row in rows], kind="stable")]  # the order after collation
        features = [compute_mixture_features(model, build_batch(dataset, x), self.runtime) for x in _split_rows(rows)]
        low, high = dataset.bounds
        fit_mixture(
            model.scale_prior, torch.cat(features), torch.from_numpy((dataset.ranges[rows] - low) / (high - low))
        )

    def _train_stage(self, stage: StageConfig, build_batch: Callable[..., Any], **flow_options: bool) -> None:
        """`build_batch` takes (dataset, rows, replay_count, seed, index)."""
        seed = (self.seed + sum(stage.name.encode())) % 2**32
        row_count = self._scale_row_count(stage.batch_size)
        replay_count = math.ceil(max(1, self._batch_multiplier) * stage.replay_count)

        def sample_batch(index: int) -> Any:
            index = index * get_world_size() + get_rank()
            rows = np.random.default_rng([seed, index]).integers(len(self.dataset), size=row_count)
            return build_batch(self.dataset, rows, replay_count, seed, index)

        validation_batches = []
        if self.validation_dataset and stage.name == "flow":
            rows = self.validation_dataset.select_subset(self._scale_row_count(VALIDATION_BATCHES * stage.batch_size))
            validation_batches = [build_batch(self.validation_dataset, chunk) for chunk in _split_rows(rows)]
        run_stage(
            replace(stage, steps=self.steps, seconds=stage.time_fraction * self.seconds, seed=seed),
            create_objective(stage.name, self.model, self.runtime, self.seed % 2**32, **flow_options),
            sample_batch,
            self.checkpoint_prefix and Path(f"{self.checkpoint_prefix}-{stage.name}.checkpoint"),
            validation_batches=validation_batches,
            progress=self.progress,
        )

    @cached_property
    def _batch_multiplier(self) -> float:
        """The factor on every row count: larger on a GPU, and smaller for long captions, which dominate the cost."""
        captions = self.dataset.captions and [self.dataset.captions[i] for i in self.dataset.select_subset(CHUNK_ROWS)]
        mean_token_count = self.model.word_embedding.tokenizer(captions).lengths.mean() if captions else 0.0
        device_factor = 8 if next(self.model.parameters()).is_cuda else 1
        return device_factor * REFERENCE_CAPTION_TOKENS / max(REFERENCE_CAPTION_TOKENS, mean_token_count)

    def _scale_row_count(self, row_count: int) -> int:
        return math.ceil(self._batch_multiplier * row_count)


def _split_rows(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // CHUNK_ROWS))


def _build_validation_dataset(model: T2S, validation: Any) -> PairDataset | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation must be (captions, series), or (captions, series, embeddings)")
    try:
        return build_dataset(model, *validation)
    except RowError as error:
        raise ValidationError(error.row, error.message) from None
    except ValueError as error:
        raise ValueError(f"validation: {error}") from None
