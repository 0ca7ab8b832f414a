"""The AUC of a real-against-generated classifier for each texture kind, where 0.5 is best. Prints Markdown.

python -m bench.quality.texture                                     the bundled texture model
python -m bench.quality.texture --model runs/texture/flow --steps 32

A random forest is fitted to training windows and generated blocks, and scored on held-out windows and new blocks.
A kind without real data is compared with its simulator.
Needs the reference data (T2SFAST_SHARED, by default ../shared).
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from bench.paths import DATA_DIRECTORY
from t2sfast.captions.corpus.texture_simulators import scale_profiles, simulate_blocks, standardize_blocks
from t2sfast.captions.corpus.texture_windows import extract_texture_windows
from t2sfast.data.public import read_datasets
from t2sfast.diffusion.texture_sampler import STUDENT_SAMPLER, sample_blocks
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.texture_kinds import BEAT_LENGTH, BLOCK_LENGTH, RESIDUAL_COUNT, TextureKind
from t2sfast.models.t2s.texture_model import TEXTURE_DIRECTORY, TextureModel, load_texture_model
from t2sfast.ops import Runtime

SAMPLE_COUNT = 200  # blocks per class and split; a real split may have fewer

type BlockSampler = Callable[[TextureKind, int, np.random.Generator], np.ndarray]


@torch.inference_mode()
def sample_model(
    model: TextureModel, steps: int, kind: TextureKind, count: int, rng: np.random.Generator
) -> np.ndarray:
    layout, runtime = PackedLayout(model.config.grid, [BLOCK_LENGTH] * count), Runtime.resolve(torch.device("cpu"))
    noise = torch.from_numpy(rng.standard_normal((count, BLOCK_LENGTH), np.float32))
    kinds = torch.full((count,), int(kind))
    return sample_blocks(model, layout, runtime, kinds, noise, replace(STUDENT_SAMPLER, steps=steps)).numpy()


def sample_baseline(mean_block: np.ndarray, kind: TextureKind, count: int, rng: np.random.Generator) -> np.ndarray:
    """White noise for a residual. For a profile, a sinusoid with the phase of `mean_block`, plus white noise."""
    noise = rng.standard_normal((count, BLOCK_LENGTH))
    if kind < RESIDUAL_COUNT:
        return noise
    period = BEAT_LENGTH if kind == TextureKind.HEARTBEAT else 24
    phase = np.angle(np.fft.rfft(mean_block)[BLOCK_LENGTH // period])
    return 0.5 + 0.5 * np.cos(2 * np.pi * np.arange(BLOCK_LENGTH) / period + phase) + 0.05 * noise


def compute_features(blocks: np.ndarray, kind: TextureKind) -> np.ndarray:
    """Every block is rescaled as the real windows are, so that their exact normalization does not identify them."""
    z = standardize_blocks(blocks)
    features = []
    for values in (z, np.diff(z), np.abs(z)):
        x = standardize_blocks(values)
        features += [*np.percentile(values, [0, 1, 10, 25, 50, 75, 90, 99, 100], 1), (x**3).mean(1), (x**4).mean(1)]
        features += [(x[:, lag:] * x[:, :-lag]).mean(1) for lag in (1, 2, 3, 4, 6, 12, 24, 48)]
    if kind >= RESIDUAL_COUNT:
        days = (blocks if kind == TextureKind.HEARTBEAT else scale_profiles(blocks)).reshape(len(blocks), -1, 24)
        features += [*days.mean(1).T, *days.std(1).T, *days.mean(2).T]
    return np.stack(features, 1).round(2)  # differences below a hundredth, such as at night, are ignored


def compute_auc(kind: TextureKind, real_splits: list[np.ndarray], sample: BlockSampler) -> float:
    rng, splits = np.random.default_rng(0), []
    for windows in real_splits:
        real = rng.permutation(windows)[:SAMPLE_COUNT]
        blocks = np.concatenate([real, sample(kind, SAMPLE_COUNT, rng)])
        splits.append((compute_features(blocks, kind), np.arange(len(blocks)) < len(real)))
    training, (features, labels) = splits
    classifier = RandomForestClassifier(100, class_weight="balanced", random_state=0).fit(*training)
    return float(roc_auc_score(labels, classifier.predict_proba(features)[:, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, default=TEXTURE_DIRECTORY, help="directory of a texture model")
    parser.add_argument("--steps", type=int, default=STUDENT_SAMPLER.steps, help="Euler steps")
    args = parser.parse_args()
    windows, rng = extract_texture_windows(read_datasets(DATA_DIRECTORY)), np.random.default_rng(1)
    model_sampler = partial(sample_model, load_texture_model(args.model), args.steps)
    print("| Kind | Held-out windows | DiT | Baseline | Simulator |\n|---|---|---|---|---|")
    for kind in TextureKind:
        is_real = all(kind in split for split in windows)
        splits = [split[kind] if is_real else simulate_blocks(kind, SAMPLE_COUNT, rng) for split in windows]
        samplers = model_sampler, partial(sample_baseline, splits[0].mean(0)), simulate_blocks
        scores = " | ".join(f"{compute_auc(kind, splits, sampler):.2f}" for sampler in samplers)
        print(f"| `{kind.name}` | {min(len(splits[1]), SAMPLE_COUNT) if is_real else 'simulated'} | {scores} |")


if __name__ == "__main__":
    main()
