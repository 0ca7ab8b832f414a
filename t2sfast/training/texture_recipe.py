"""Train the texture model. The run is seeded, and repeating the command resumes it from its checkpoints."""

import argparse
import logging
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from t2sfast.captions.corpus.texture_simulators import simulate_blocks
from t2sfast.captions.corpus.texture_windows import extract_texture_windows
from t2sfast.data.public import read_datasets
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import STRIDE
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, RESIDUAL_COUNT, TextureKind
from t2sfast.models.t2s.texture_model import PATCH_SIZE, TextureModel, load_texture_model, save_texture_model
from t2sfast.ops.runtime import Runtime
from t2sfast.training.initialization import fork_seeded_rng
from t2sfast.training.stages import StageConfig, run_stage
from t2sfast.training.texture_losses import TextureFlowObjective, TextureScoreObjective

# `batch_size` counts the blocks of each kind.
STAGES = (
    (StageConfig(name="flow", learning_rate=4e-3, steps=500, batch_size=6, warmup_steps=40), TextureFlowObjective),
    (
        StageConfig(name="score", learning_rate=1.5e-3, steps=1180, batch_size=4, cooldown_fraction=0.8),
        TextureScoreObjective,
    ),
)
POOL_SIZE = 4096  # training blocks per kind
OBSERVATION_COUNT = 32  # blocks of each kind per batch
MAX_REAL_FRACTIONS = 0.9, 0.5  # for residuals, and for profiles, which have few real sites


def create_initial_model(seed: int) -> TextureModel:
    """Return a model with the bundled LA-VAE, the first blocks of the bundled DiT, and embeddings drawn from `seed`."""
    bundled = load_model(BUNDLED_DIRECTORY)
    with fork_seeded_rng(seed):
        model = TextureModel()
        torch.nn.init.normal_(model.flow.get_parameter("pooled_table"), std=0.5)
        kind_offsets = 0.1 * torch.randn(len(TextureKind), 1, model.config.dit.width)
    # The bundled attention heads select neighboring tokens by these position embeddings.
    position_features = PackedLayout(model.config.grid, [BLOCK_LENGTH]).get_position_features("torch")
    token_table = bundled.flow.position_embed(position_features).detach() + kind_offsets
    model.vae.load_state_dict(bundled.vae.state_dict())
    source, state = bundled.flow.state_dict(), model.flow.state_dict() | {"token_table": token_table}
    # The bundled DiT has no patch of `PATCH_SIZE`, so the next larger one is truncated.
    index = next(index for index, size in enumerate(bundled.flow.patch_sizes) if size >= PATCH_SIZE)
    source["embed.0.weight"] = source[f"embed.{index}.weight"]
    for name in ("weight", "bias"):
        tensor = source[f"unembed.{index}.{name}"]
        source[f"unembed.0.{name}"] = torch.cat([tensor[: PATCH_SIZE * STRIDE], tensor[-model.flow.gate_count :]])
    for key in state.keys() & source.keys():
        state[key] = source[key][tuple(map(slice, state[key].shape))]
    model.flow.load_state_dict(state)
    return model


def build_training_pool(data_directory: Path | None, seed: int) -> Tensor:
    """Return (kinds, POOL_SIZE, BLOCK_LENGTH) blocks: real ones from `data_directory`, if any, and simulated ones."""
    real_windows = extract_texture_windows(read_datasets(data_directory)).training if data_directory else {}
    if data_directory and not real_windows:
        raise FileNotFoundError(f"none of the public data sets is in {data_directory}")
    rng, pools = np.random.default_rng(seed), []
    for kind in TextureKind:
        blocks = simulate_blocks(kind, POOL_SIZE, rng)
        if (windows := real_windows.get(kind)) is not None:
            # A kind with few windows gets fewer of them, so that the model does not memorize them.
            fraction = min(MAX_REAL_FRACTIONS[kind >= RESIDUAL_COUNT], len(windows) / 250)
            count = int(fraction * POOL_SIZE)
            blocks[:count] = rng.choice(windows, count)
        pools.append(blocks)
    return torch.from_numpy(np.stack(pools)).float()


def _sample_batch(pool: Tensor, seed: int, index: int) -> Tensor:
    columns = np.random.default_rng([seed, index]).choice(POOL_SIZE, OBSERVATION_COUNT, replace=False)
    return pool[:, torch.from_numpy(columns)]


def run_recipe(args: argparse.Namespace) -> bool:
    """Save each finished stage in a subdirectory of `args.directory`. Return False if the time limit expires."""
    deadline = time.monotonic() + 60 * args.minutes
    model, pool = create_initial_model(args.seed), build_training_pool(args.data, args.seed)
    for index, (stage, objective_type) in enumerate(STAGES):
        output_directory, seed = args.directory / stage.name, args.seed * len(STAGES) + index
        if not output_directory.exists():
            logging.info("stage %s", stage.name)
            if not run_stage(
                replace(stage, steps=getattr(args, f"{stage.name}_steps"), seed=seed),
                objective_type(model, Runtime(), stage.batch_size),
                partial(_sample_batch, pool, seed),
                args.directory / f"{stage.name}.checkpoint",
                deadline=deadline,
            ):
                return False
            save_texture_model(model, output_directory)
        model = load_texture_model(output_directory)  # continue from the float16 weights, as a resumed run does
    return True


def main(argv: list[str] | None = None) -> None:
    """Run the recipe with the command-line arguments `argv`."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("directory", type=Path, help="output directory; the final model is its subdirectory 'score'")
    parser.add_argument("--data", type=Path, help="directory of the public data sets; without it, simulated only")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="time limit; saves a checkpoint on expiry")
    parser.add_argument("--seed", type=int, default=0)
    for stage, _ in STAGES:
        parser.add_argument(f"--{stage.name}-steps", type=int, default=stage.steps, help=f"steps of stage {stage.name}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    logging.info("done" if run_recipe(parser.parse_args(argv)) else "time limit reached; run again to resume")


if __name__ == "__main__":
    main()
