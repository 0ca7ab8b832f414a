"""Measure how well a model follows captions. This produces the scores in the model card.

python -m bench.quality.adherence [--model DIR] [--steps 32] [--only adherence,scenarios,truce,tsfragment,...]

Needs the reference data (T2SFAST_SHARED, by default ../shared) for the rule checks, TRUCE and ETTh1.
"""

import argparse
import json
import runpy
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

import t2sfast
from bench.paths import DATA_DIRECTORY, SHARED_DIRECTORY
from t2sfast.captions.corpus.synthetic import synthesize_example
from t2sfast.captions.corpus.truce import normalize_rows
from t2sfast.captions.templates.grammar import Expansion, SpecItem
from t2sfast.data.public import read_truce

PROMPT_DIRECTORY = Path(__file__).with_name("prompts")
SCENARIO_DIRECTORY = Path(__file__).with_name("scenarios")
# Underspecified captions, and the series specifications from which the corpus synthesizes their training data.
SPEC_BY_CAPTION = {
    "goes up": "up",
    "climbs and then comes down": "up down",
    "a noisy fall": "down noise=high",
    "oscillates": "wave=any",
    "a random walk": "walk",
    "flat with a few spikes": "spike+=3-5",
}

GenerateFunction = Callable[..., list[np.ndarray]]


def generate_or_flat(generate: GenerateFunction, caption: str, length: int, row: int, samples: int = 1) -> np.ndarray:
    """Return (samples, length) for one row. A refused caption gives zeros, which score as a failure."""
    try:
        return generate([caption], [length], samples=samples, first_row=row)[0]
    except ValueError as error:
        print(f"  refused {caption[:60]!r}: {error}")
        return np.zeros((samples, length))


def print_rates(name: str, rates_by_group: dict[str, list[float]]) -> None:
    overall_rate = np.mean(np.concatenate(list(rates_by_group.values())))
    groups = ", ".join(f"{group} {np.mean(rates):.0%}" for group, rates in rates_by_group.items())
    print(f"{name} {overall_rate:.1%}: {groups}", flush=True)


def measure_adherence(generate: GenerateFunction, args: argparse.Namespace) -> None:
    passes_checks = runpy.run_path(str(SHARED_DIRECTORY / "adherence" / "check.py"))["passes"]
    for name in args.prompts.split(","):
        path = (
            SHARED_DIRECTORY / "adherence" / "prompts.jsonl" if name == "shared" else PROMPT_DIRECTORY / f"{name}.jsonl"
        )
        prompts = [json.loads(line) for line in path.read_text().splitlines()]
        batches = [
            generate_or_flat(generate, x["caption"], x["length"], row, args.samples) for row, x in enumerate(prompts)
        ]
        rates_by_group = defaultdict(list)
        for prompt, batch in zip(prompts, batches, strict=True):
            rates_by_group[prompt["group"]].append(pass_rate := np.mean([passes_checks(x, prompt) for x in batch]))
            if args.misses and pass_rate < 0.7:
                print(f"  {pass_rate:4.0%} {prompt['length']:5} {prompt['caption']}")
        print_rates(name, rates_by_group)


def measure_scenarios(generate: GenerateFunction, args: argparse.Namespace) -> None:
    """Scenarios always use the bundled model with default settings."""
    script_path = SHARED_DIRECTORY / "adherence" / "check_scenarios.py"
    checker = runpy.run_path(str(script_path))
    for name in args.scenarios.split(","):
        path = script_path.with_name("scenarios.jsonl") if name == "shared" else SCENARIO_DIRECTORY / f"{name}.jsonl"
        rates_by_group = defaultdict(list)
        for scenario in map(json.loads, path.read_text().splitlines()):
            try:
                samples = checker["generate_samples"](scenario, args.samples)
                rate = np.mean([checker["check_sample"](x, scenario) for x in samples])
            except (ValueError, IndexError):  # a refusal, or a check that selects no points
                rate = 0.0
            rates_by_group[scenario["group"]].append(rate)
            if args.misses and rate < 0.7:
                print(f"  {rate:4.0%} {scenario['caption']}")
        print_rates(f"{name} scenarios", rates_by_group)


def compute_truce_correlation(generate: GenerateFunction, sample_count: int) -> float:
    """Correlate each validation series with the mean of the z-normalized samples of its caption."""
    captions, series = zip(*read_truce(DATA_DIRECTORY, "val"), strict=True)
    samples = [generate_or_flat(generate, caption, 12, row, sample_count) for row, caption in enumerate(captions)]
    means = normalize_rows(np.array(samples)).mean(1)
    return float((normalize_rows(means) * normalize_rows(np.array(series))).sum(1).mean())


def measure_truce_correlation(generate: GenerateFunction, args: argparse.Namespace) -> None:
    print(f"TRUCE validation: correlation of the mean {compute_truce_correlation(generate, 64):.3f}")


def measure_round_trip(generate: GenerateFunction, args: argparse.Namespace) -> None:
    column = pd.read_csv(DATA_DIRECTORY / "ett" / "ETTh1.csv")["OT"].to_numpy()
    for length in (24, 48, 96):
        windows = np.array([column[i : i + length] for i in np.linspace(0, len(column) - length, 300, dtype=int)])
        windows = windows[np.ptp(windows, axis=1) > 0]
        generated = np.array(generate([t2sfast.describe(window) for window in windows], length))
        level_errors = np.abs((generated - windows).mean(1)) / np.ptp(windows, axis=1)
        correlation = (normalize_rows(generated) * normalize_rows(windows)).sum(1).mean()
        print(
            f"ETTh1 OT at length {length}: correlation {correlation:.3f}, "
            f"level error {level_errors.mean():.1%} of the range"
        )


def read_tsfragment() -> tuple[list[str], list[np.ndarray]]:
    lines = (DATA_DIRECTORY / "tsfragment" / "pairs.jsonl").read_text().splitlines()
    pairs = [json.loads(line) for line in lines]
    return [pair["caption"] for pair in pairs], [np.array(pair["series"]) for pair in pairs]


def compute_mean_correlation(generated: list[np.ndarray], real: list[np.ndarray]) -> float:
    pairs = (normalize_rows(np.array(pair, np.float64)) for pair in zip(generated, real, strict=True))
    return float(np.mean([first @ second for first, second in pairs]))


def measure_tsfragment_correlation(generate: GenerateFunction, args: argparse.Namespace) -> None:
    captions, series = read_tsfragment()
    generated = [
        generate_or_flat(generate, caption, len(x), row)[0]
        for row, (caption, x) in enumerate(zip(captions, series, strict=True))
    ]
    print(f"TSFragment: correlation of one sample {compute_mean_correlation(generated, series):.3f}")


def _compute_diversity_and_noise(batch: np.ndarray) -> tuple[float, float]:
    """Return the RMS deviation across z-normalized samples, after 4-point pooling, and their noise level."""
    z = normalize_rows(batch) * batch.shape[1] ** 0.5
    shapes = z.reshape(len(z), -1, 4).mean(2)
    return float(np.sqrt(shapes.var(0).mean())), float(np.median(np.abs(np.diff(z, 2)), axis=1).mean() / 1.652)


def measure_diversity(generate: GenerateFunction, args: argparse.Namespace) -> None:
    random, rng = Random(0), np.random.default_rng(0)
    for (caption, spec), batch in zip(
        SPEC_BY_CAPTION.items(), generate(list(SPEC_BY_CAPTION), 96, samples=256), strict=True
    ):
        expansion = Expansion(caption, [SpecItem(item) for item in spec.split()])
        training_batch = np.array([synthesize_example(expansion, 96, random, rng)[0].values for _ in batch])
        print(
            "{:28} diversity {:.3f} noise {:.3f}; training data {:.3f} and {:.3f}".format(
                caption, *_compute_diversity_and_noise(batch), *_compute_diversity_and_noise(training_batch)
            )
        )


def main() -> None:
    measurements = {
        "adherence": measure_adherence,
        "scenarios": measure_scenarios,
        "truce": measure_truce_correlation,
        "tsfragment": measure_tsfragment_correlation,
        "describe": measure_round_trip,
        "diversity": measure_diversity,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--guidance", type=float)
    parser.add_argument("--only", default=",".join(measurements))
    parser.add_argument("--prompts", default="shared,development,test,held_out")
    parser.add_argument("--scenarios", default="shared,development,test,values")
    parser.add_argument("--samples", type=int, default=16, help="samples per prompt")
    parser.add_argument("--misses", action="store_true", help="list the prompts that pass less than 70%% of the time")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    generator = t2sfast.Generator.from_pretrained(args.model, precision=args.precision)
    generate = partial(generator.generate, seed=0, steps=args.steps, guidance=args.guidance)
    for name in args.only.split(","):
        measurements[name](generate, args)


if __name__ == "__main__":
    main()
