"""Both papers' ablations at a small budget, with every variant trained from scratch identically. Prints Markdown.

python -m bench.quality.ablations                                  T2S, on the exchange rates
python -m bench.quality.ablations air_quality --steps 1000 --stride 2
python -m bench.quality.ablations --forecaster ablations           MR-CDM as published, on ETTh1 LUFL
python -m bench.quality.ablations --forecaster full                its full model alone, trained for longer

As in the T2S paper, its scores are those of the denoiser, not of its distilled student.
Needs the reference data (T2SFAST_SHARED, by default ../shared).
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

import t2sfast
from bench.paths import DATA_DIRECTORY
from bench.quality.finetune import build_parser, fit_generator, format_scores, print_table
from bench.quality.forecast_data import load_series
from t2sfast.data.pairs import Pairs
from t2sfast.evaluation.backtest import Prediction, score, split, summarise, windows
from t2sfast.evaluation.formatting import COLUMNS
from t2sfast.evaluation.length_result import FLAT_LINE_METHOD, MODEL_METHOD, NEAREST_CAPTION_METHOD
from t2sfast.forecasting import paper
from t2sfast.generator import Generator
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig

DEFAULT_MINUTES = 2
DATASETS = {  # the file and the column to caption
    "ETTh1": ("ett/ETTh1.csv", "OT"),
    "ETTm1": ("ett/ETTm1.csv.gz", "OT"),
    "exchange": ("exchange/exchange_rate.txt.gz", "8"),
    "air_quality": ("air_quality/AirQualityUCI.csv", "CO(GT)"),
}
SAMPLER_OPTIONS: dict[str, Any] = {"steps": 10, "guidance": 1.5}
GUIDANCE_SCALES, STEP_COUNTS = (1, 1.5, 3, 7), (2, 5, 10, 20)
METRICS, SWEEP_METRICS = ("mse", "wape", "shape_mrr", "step_distance"), ("mse", "shape_mrr", "step_distance")


class ForecastExperiment(NamedTuple):
    variants: dict[str, PaperArchitecture]
    steps: int
    stride: int  # between test windows
    sample_count: int


FORECAST_LENGTH = 96  # the context and the horizon
FORECAST_VARIANTS = {
    "Full model": PaperArchitecture(),
    "No decomposition": PaperArchitecture(windows=()),
    "Unconditional": PaperArchitecture(conditioned=False),
    "Concatenation": PaperArchitecture(gated=False),
    "Without trend 1": PaperArchitecture(dropped=1),
    "Without trend 3": PaperArchitecture(dropped=3),
}
FORECAST_EXPERIMENTS = {
    "full": ForecastExperiment({"Full model": PaperArchitecture()}, 4800, 8, 32),
    "ablations": ForecastExperiment(FORECAST_VARIANTS, 1200, 41, 16),
}


def iterate_variants(pairs: Pairs) -> Iterator[tuple[str, dict[str, Any], Pairs, Pairs]]:
    """Yield each variant's label, model options, training pairs and evaluation pairs."""
    assert pairs.origins is not None
    constant_caption_pairs = replace(pairs, captions=["a series"] * len(pairs))
    # Keep the second half of the time range. Windows overlap, so a random half would still cover nearly every point.
    is_training, starts = pairs.splits == "train", pairs.origins["start"]
    half_pairs = pairs.take(~is_training | (starts >= starts[is_training].median()).to_numpy())
    yield "Full model", {}, pairs, pairs
    yield "No text", {}, constant_caption_pairs, constant_caption_pairs
    yield "DDPM", {"process": "ddpm"}, pairs, pairs
    yield "MLP denoiser", {"denoiser": "mlp"}, pairs, pairs
    yield "Half the data", {}, half_pairs, pairs


def print_sampler_sweep(generator: Generator, pairs: Pairs, args: argparse.Namespace) -> None:
    """Print the scores for each guidance scale and step count, at the maximum length in the test split."""
    length = max(map(len, pairs.part("test").series))
    pairs = pairs.take(
        [split != "test" or len(x) == length for split, x in zip(pairs.splits, pairs.series, strict=True)]
    )

    def evaluate_setting(steps: int, guidance: float) -> str:
        result = t2sfast.evaluate(generator, pairs, "test", args.windows, args.seed, steps, guidance, untuned=False)
        return " / ".join(format_scores(result.scores[metric][:, MODEL_METHOD], metric) for metric in SWEEP_METRICS)

    print(f"The full model at length {length}: {' / '.join(COLUMNS[metric].heading for metric in SWEEP_METRICS)}.")
    rows = [
        [f"{guidance:g}", *(evaluate_setting(steps, guidance) for steps in STEP_COUNTS)] for guidance in GUIDANCE_SCALES
    ]
    print_table(["Guidance", *(f"{steps} steps" for steps in STEP_COUNTS)], rows)


def run_dataset(name: str, args: argparse.Namespace) -> None:
    file_name, column = DATASETS[name]
    pairs, rows, runs = t2sfast.caption(DATA_DIRECTORY / file_name, column, stride=args.stride), [], []
    for label, options, training_pairs, evaluation_pairs in iterate_variants(pairs):
        generator = Generator.from_scratch(seed=args.seed, **options)
        training_summary = fit_generator(
            generator, training_pairs, args.minutes or DEFAULT_MINUTES, args.steps, args.seed
        )
        result = t2sfast.evaluate(
            generator, evaluation_pairs, windows=args.windows, seed=args.seed, untuned=False, **SAMPLER_OPTIONS
        )
        rows.append(
            [
                label,
                training_summary,
                *(format_scores(result.scores[metric][:, MODEL_METHOD], metric) for metric in METRICS),
            ]
        )
        runs.append((generator, result))
        if args.keep:
            result.save_report(args.keep / f"{name}-{label.lower().replace(' ', '-')}.html", f"{label}, on {name}")
    generator, result = runs[0]
    for method in (NEAREST_CAPTION_METHOD, FLAT_LINE_METHOD):
        rows.append(
            [method.capitalize(), "-", *(format_scores(result.scores[metric][:, method], metric) for metric in METRICS)]
        )
    lengths = " / ".join(length_result.length for length_result in result.length_results)
    print(f"### {name}, at lengths {lengths}\n\n{result.methodology}")
    print_table(["Model", "Training", *(COLUMNS[metric].heading for metric in METRICS)], rows)
    print_sampler_sweep(generator, pairs, args)


def run_forecast_experiment(experiment: ForecastExperiment, args: argparse.Namespace) -> None:
    y, length, steps = load_series("ETTh1 LUFL"), FORECAST_LENGTH, args.steps or experiment.steps
    training_end, test_start = split(len(y))
    training_series, validation_series = [y[None, :training_end]], [y[None, training_end - length : test_start]]
    histories, futures = windows(y, length, length, test_start, experiment.stride)
    rows = []
    for label, architecture in experiment.variants.items():
        config, start_time = PaperConfig(length, length, 1, architecture), time.process_time()
        model = paper.fit_paper_model(
            config, training_series, validation_series, device=torch.device("cpu"), seed=args.seed, steps=steps
        )
        seconds, keys = time.process_time() - start_time, range(len(histories))
        if args.keep:
            paper.save_paper_model(model, args.keep / label.lower().replace(" ", "-"), None)
        paths = paper.sample_paper_paths(model, list(histories[:, None]), keys, experiment.sample_count, args.seed)
        scores = score(summarise(paths[:, 0]), futures)
        rows.append([label, *(f"{value:.3f}" for value in scores[:3]), f"{scores.coverage:.0%}", f"{seconds:.0f}"])
    mean = np.broadcast_to(histories.mean(1, keepdims=True), futures.shape)
    scores = score(Prediction(mean, np.stack([mean] * 9)), futures)
    rows.append(["History mean", f"{scores.mse:.3f}", f"{scores.mae:.3f}", "-", "-", "-"])
    print(f"ETTh1 LUFL: {steps:,} steps, {len(histories)} test windows, {experiment.sample_count} paths.")
    print_table(["Model", "MSE", "MAE", "CRPS", "80% coverage", "CPU seconds to fit"], rows)


def main() -> None:
    parser = build_parser(__doc__, DATASETS, str(DEFAULT_MINUTES), 48)
    parser.add_argument(
        "--stride", type=int, help="stride of the captioned windows (default: depends on the data size)"
    )
    parser.add_argument("--forecaster", choices=FORECAST_EXPERIMENTS, help="run MR-CDM instead of T2S")
    args = parser.parse_args()
    if args.forecaster:
        if args.sets or args.minutes or args.stride:
            parser.error("--forecaster takes only --steps, --seed and --keep")
        run_forecast_experiment(FORECAST_EXPERIMENTS[args.forecaster], args)
        return
    for name in args.sets or ["exchange"]:
        run_dataset(name, args)


if __name__ == "__main__":
    main()
