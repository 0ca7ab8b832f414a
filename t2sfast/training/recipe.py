"""Train the bundled model. The run is seeded, and repeating the command resumes it from its checkpoints."""

import argparse
import logging
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from t2sfast.captions.corpus.dataset import Corpus
from t2sfast.data.public import load_public_data
from t2sfast.models.t2s.config import COMPACT_CONFIG
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model, save_model
from t2sfast.models.t2s.word_embedding import WordEmbedding
from t2sfast.ops.runtime import Runtime
from t2sfast.training.dataloader import sample_corpus_batch
from t2sfast.training.initialization import copy_model
from t2sfast.training.losses import DISTILLED_STEPS
from t2sfast.training.stages import StageConfig, create_objective, run_stage

STAGES = (
    StageConfig(name="vae", learning_rate=1e-3, steps=1200, batch_size=48, echo_factor=4),
    StageConfig(name="flow", learning_rate=3e-3, steps=8600, batch_size=3584, echo_factor=6),
    StageConfig(name="distil", learning_rate=5e-4, steps=2800, batch_size=48, echo_factor=3),
)


def run_recipe(args: argparse.Namespace) -> bool:
    """Save each finished stage as a model directory with the stage's name. Return False if the time limit expires."""
    deadline, device = time.monotonic() + 60 * args.minutes, torch.device(args.device)
    runtime = Runtime.resolve(device, args.precision).to_training_runtime()
    torch.set_float32_matmul_precision("high")
    torch.manual_seed(args.seed)
    model = T2S(COMPACT_CONFIG, WordEmbedding.load(args.words))
    corpus = Corpus(load_public_data(args.public) if args.public else None, model.word_embedding.entries)

    for index, stage in enumerate(STAGES):
        name, seed = stage.name, args.seed * len(STAGES) + index
        if (args.directory / name).exists():
            model = load_model(args.directory / name)
            continue
        logging.info("stage %s", name)
        if name == "distil":
            model = copy_model(model, replace(model.config, distilled_steps=DISTILLED_STEPS))
        batch_size = min(stage.batch_size, args.batch)
        is_finished = run_stage(
            replace(stage, steps=getattr(args, f"{name}_steps"), seed=seed),
            create_objective(name, model.to(device), runtime, seed),
            # Unlike a closure, a partial can be pickled for worker processes.
            partial(sample_corpus_batch, corpus, model.word_embedding.tokenizer, model.config.grid, batch_size, seed),
            args.directory / f"{name}.checkpoint",
            workers=args.workers,
            deadline=deadline,
        )
        if not is_finished:
            return False
        save_model(model, args.directory / name, torch.float16)
        model = load_model(args.directory / name)  # continue from the float16 weights, as a resumed run does
        if name == args.until:
            break
    return True


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("directory", type=Path, help="output directory; the final model is its subdirectory 'distil'")
    parser.add_argument(
        "--public", type=Path, help="real data from t2sfast.data.public.pack; without it, synthetic only"
    )
    parser.add_argument("--words", type=Path, default=BUNDLED_DIRECTORY, help="directory of the word vectors")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--workers", type=int, default=(os.cpu_count() or 1) - 1, help="data loader processes")
    parser.add_argument("--batch", type=int, default=3584, help="maximum batch size")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="time limit; saves a checkpoint on expiry")
    parser.add_argument("--until", choices=[stage.name for stage in STAGES], default="distil", help="last stage to run")
    parser.add_argument("--seed", type=int, default=0)
    for stage in STAGES:
        parser.add_argument(f"--{stage.name}-steps", type=int, default=stage.steps, help=f"steps of stage {stage.name}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    logging.info("done" if run_recipe(parser.parse_args(argv)) else "time limit reached; run again to resume")


if __name__ == "__main__":
    main()
