"""Fine-tune the bundled model on the T2S paper's pairs, and print its scores beside the paper's, as Markdown.

python -m bench.quality.finetune                                   the four TSFragment sets
python -m bench.quality.finetune ETTh1 --minutes 5 --keep runs     one set, saving its model and report
python -m bench.quality.finetune Energy Climate --steps 30 --windows 50

Needs the reference data (T2SFAST_SHARED, by default ../shared).
"""

import argparse
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

import t2sfast
from bench.paths import DATA_DIRECTORY
from t2sfast.data.pairs import Pairs
from t2sfast.data.windows import SPLITS
from t2sfast.evaluation.formatting import COLUMNS, format_cell
from t2sfast.evaluation.length_result import PairLengthResult
from t2sfast.evaluation.metrics import compute_wape
from t2sfast.generator import Generator

LENGTHS = ("24", "48", "96")
DEFAULT_STEPS = 30
SPLIT_BOUNDARIES = (0.5, 0.6)  # the fractions of a TSFragment set at which validation and test begin
OVERLAP_RUN_LENGTH = 6
# Ge et al., tables 1 and 2: MSE and WAPE at LENGTHS.
FRAGMENT_SCORES = {
    "ETTh1": ((0.008, 0.013, 0.011), (0.183, 0.234, 0.229)),
    "electricity": ((0.01, 0.013, 0.031), (0.135, 0.155, 0.238)),
    "exchangerate": ((0.033, 0.033, 0.047), (0.292, 0.259, 0.48)),
    "traffic": ((0.005, 0.008, 0.01), (0.353, 0.506, 0.543)),
}
TIME_MMD_SCORES = {
    "Agriculture": ((0.013, 0.008, 0.014), (0.183, 0.197, 0.124)),
    "Climate": ((0.016, 0.007, 0.021), (0.328, 0.211, 0.294)),
    "Economy": ((0.01, 0.004, 0.01), (0.118, 0.071, 0.113)),
    "Energy": ((0.005, 0.003, 0.017), (0.212, 0.174, 0.372)),
    "Health_US": ((0.009, 0.008, 0.012), (0.328, 0.264, 0.316)),
    "SocialGood": ((0.024, 0.082, 0.02), (0.901, 0.721, 0.283)),
}
PAPER_SCORES = FRAGMENT_SCORES | TIME_MMD_SCORES


def build_parser(
    description: str | None, set_names: Collection[str], default_budget: str, default_windows: int
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", choices=set_names, metavar="SET", help=", ".join(set_names))
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help=f"training time per model (default: {default_budget})")
    budget.add_argument("--steps", type=int, help="steps per training stage, instead of --minutes")
    parser.add_argument(
        "--windows", type=int, default=default_windows, help="windows to score per length (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save results in DIR")
    return parser


def split_overlapping_windows(series: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Return a random split name for each window. Windows with a run of values in common are in the same split."""
    runs = [
        {tuple(run) for run in np.lib.stride_tricks.sliding_window_view(x, OVERLAP_RUN_LENGTH) if len(set(run)) > 2}
        for x in series
    ]
    group_count, groups = connected_components(np.array([[not a.isdisjoint(b) for b in runs] for a in runs]))
    groups = np.random.default_rng(seed).permutation(group_count)[groups]
    sizes = np.bincount(groups)
    return SPLITS[np.searchsorted(SPLIT_BOUNDARIES, (sizes.cumsum() - sizes / 2) / len(series))][groups]


def load_pairs(name: str, seed: int) -> Pairs:
    if name in TIME_MMD_SCORES:
        directory = DATA_DIRECTORY / "time_mmd"
        return t2sfast.caption(directory / f"{name}.csv", "OT", text=directory / f"{name}_report.csv")
    rows = pd.read_json(DATA_DIRECTORY / "tsfragment" / "pairs.jsonl", lines=True, precise_float=True)
    rows = rows[rows["domain"] == name]
    series = [np.array(values, np.float64) for values in rows["series"]]
    return Pairs(rows["caption"].tolist(), series, split_overlapping_windows(series, seed))


def fit_generator(generator: Generator, pairs: Pairs, minutes: float, steps: int | None, seed: int) -> str:
    """Train `generator` in place, and return a summary of the pair count and the CPU time."""
    training_pairs, validation_pairs, start_time = pairs.part("train"), pairs.part("validation"), time.process_time()
    validation = (validation_pairs.captions, validation_pairs.series) if len(validation_pairs) else None
    generator.fit(training_pairs.captions, training_pairs.series, validation, minutes, steps, seed)
    step_summary = f"{steps:,} steps per stage, " if steps else ""
    return f"{len(training_pairs):,} pairs, {step_summary}{(time.process_time() - start_time) / 60:.1f} CPU minutes"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(
        "", *(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)), "", sep="\n", flush=True
    )


def format_scores(values: Iterable[float], metric: str) -> str:
    return " / ".join(format_cell(value, COLUMNS[metric].format_spec) for value in values)


def compute_mean_window_wape(result: PairLengthResult, method: str) -> float:
    """Average each window's WAPE, as the official code does. `evaluate` pools all points instead."""
    pairs = zip(result.targets, result.samples[method], strict=True)
    return float(np.nanmean([compute_wape([target], [samples[0]]) for target, samples in pairs]))


def run_dataset(name: str, args: argparse.Namespace) -> None:
    pairs, generator = load_pairs(name, args.seed), Generator.from_pretrained()
    steps = None if args.minutes else args.steps or DEFAULT_STEPS
    training_summary = fit_generator(generator, pairs, args.minutes or 1, steps, args.seed)
    if args.keep:
        generator.save_pretrained(args.keep / name)
    result = t2sfast.evaluate(generator, pairs, windows=args.windows, seed=args.seed)
    if args.keep:
        result.save_report(args.keep / f"{name}.html", f"Fine-tuned on {name}")

    lengths = [length_result.length for length_result in result.length_results]
    rows = [
        [
            method.capitalize(),
            format_scores(result.scores["mse"][:, method], "mse"),
            format_scores((compute_mean_window_wape(item, method) for item in result.length_results), "wape"),
        ]
        for method in result.scores.index.unique("method")
    ]
    paper_cells = [
        " / ".join(f"{values[LENGTHS.index(length)]:.3f}" for length in lengths) for values in PAPER_SCORES[name]
    ]
    print(f"### {name}, at lengths {' / '.join(lengths)}\n\nFine-tuned on {training_summary}. {result.methodology}")
    print_table(["Method", "MSE", "WAPE"], [*rows, ["Paper", *paper_cells]])


def main() -> None:
    args = build_parser(__doc__, PAPER_SCORES, f"{DEFAULT_STEPS} steps", 500).parse_args()
    for name in args.sets or FRAGMENT_SCORES:
        run_dataset(name, args)
    print("The paper's protocol differs: see docs/training.md.")


if __name__ == "__main__":
    main()
