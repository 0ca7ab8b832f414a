"""Pretrain the bundled forecaster. An interrupted run resumes from OUTPUT.checkpoints.

    python -m t2sfast.forecasting.training.pretrain OUTPUT --data PUBLIC_DATA_DIRECTORY

The quantile network is trained first. The denoiser is then trained on the normal scores of its errors.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from t2sfast.forecasting.base import MAX_CONTEXT
from t2sfast.forecasting.torch_engine import TorchEngine
from t2sfast.forecasting.training.batches import BatchSource
from t2sfast.forecasting.training.corpus import Corpus, load_real_series, pack_real_series
from t2sfast.forecasting.training.objectives import PathExamples, PathObjective, QuantileObjective, build_path_examples
from t2sfast.models.forecast.config import NetworkConfig
from t2sfast.models.forecast.model import ForecastModel
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.training.loop import TrainingConfig, run_training_loop
from t2sfast.utils.model_directory import CHECKPOINT_SUFFIX

GROUP_SIZE, STEP_COUNT, EPOCH_COUNT = 48, 12, 3  # windows of one frequency; steps per window; uses of each window
WINDOWS_PER_SHUFFLE = 4096
PATH_BATCH_POINTS = 6144


def train_quantile_network(model: ForecastModel, corpus: Corpus, args: argparse.Namespace, checkpoint: Path) -> None:
    draw_group = partial(corpus.draw_group, row_count=GROUP_SIZE, step_count=STEP_COUNT * EPOCH_COUNT)
    source = BatchSource(
        draw_group, args.batch_size, max(WINDOWS_PER_SHUFFLE // args.batch_size, 1), EPOCH_COUNT, args.seed
    )
    config = TrainingConfig(5e-3, args.steps, seed=args.seed, warmup_steps=60, cooldown_fraction=0.6)
    batches = partial(source.iterate_batches, worker_count=args.workers)
    run_training_loop(QuantileObjective(model.quantile_network), batches, config, checkpoint)


def train_denoiser(model: ForecastModel, corpus: Corpus, args: argparse.Namespace, checkpoint: Path) -> None:
    rng, groups = np.random.default_rng(args.seed), defaultdict(list)
    for _ in range(args.path_groups):
        group = build_path_examples(model.quantile_network, corpus.draw_group(rng, GROUP_SIZE, None), rng)
        groups[group.scores.shape[1]].append(group)
    buckets = [PathExamples(*map(np.concatenate, zip(*items, strict=True))) for items in groups.values()]
    weights = np.array([bucket.scores.size for bucket in buckets])

    def iterate_batches(steps: range) -> Iterator[PathExamples]:
        for step in steps:
            rng = np.random.default_rng([args.seed, step])
            bucket = buckets[rng.choice(len(buckets), p=weights / weights.sum())]
            rows = rng.integers(len(bucket.scores), size=PATH_BATCH_POINTS // bucket.scores.shape[1])
            yield PathExamples(*(array[rows] for array in bucket))

    config = TrainingConfig(6e-3, args.path_steps, seed=args.seed, warmup_steps=40, cooldown_fraction=0.6)
    run_training_loop(PathObjective(model.denoiser), iterate_batches, config, checkpoint)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="the forecaster directory to write")
    parser.add_argument("--data", type=Path, help="the public data directory, or the real.npz of an earlier run")
    parser.add_argument("--steps", type=int, default=40000, help="of the quantile network")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--path-steps", type=int, default=1800, help="of the denoiser")
    parser.add_argument("--path-groups", type=int, default=400, help=f"of {GROUP_SIZE} windows, for the denoiser")
    parser.add_argument("--workers", type=int, default=0, help="processes that generate batches")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    checkpoints = args.output.with_name(args.output.name + CHECKPOINT_SUFFIX)
    checkpoints.mkdir(parents=True, exist_ok=True)
    if args.data and args.data.is_dir():
        pack_real_series(args.data, checkpoints / "real.npz")
        args.data = checkpoints / "real.npz"
    corpus = Corpus(load_real_series(args.data) if args.data else [])
    with fork_seeded_rng(args.seed):
        model = ForecastModel(NetworkConfig()).to(args.device)
    train_quantile_network(model, corpus, args, checkpoints / "quantiles.checkpoint")
    train_denoiser(model, corpus, args, checkpoints / "paths.checkpoint")
    config = {"horizon": None, "context": MAX_CONTEXT, "variables": 1, "columns": None}
    TorchEngine(model, MAX_CONTEXT, args.device).save(args.output, config, np.float16)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main()
