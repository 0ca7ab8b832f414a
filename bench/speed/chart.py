"""Plot the chart of docs/performance.md from `pytest bench --benchmark-json FILE`, and print its table.

python -m bench.speed.chart FILE... -o docs/performance.png
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

CASES = {  # the title, and the series count per call
    "test_one_caption[short]": ("Bundled model, one caption", 1),
    "test_thousand_captions": ("Bundled model, 1,000 captions", 1000),
    "test_paper[1]": ("The paper's network, one series", 1),
    "test_paper[4]": ("The paper's network, four series", 4),
}


def get_best_times(result: dict[str, Any]) -> dict[str, float]:
    """Return the seconds of each runtime and precision at its fastest batch size."""
    best_times = {f"t2sfast {result['precision']} (default)": result["seconds"]}
    for name, seconds in (result["baselines"] | result["variants"]).items():
        name = name.split(",")[0]
        best_times[name] = min(seconds, best_times.get(name, seconds))
    return {name: seconds for name, seconds in best_times.items() if not name.startswith("bundled")}


def plot_throughput(results: dict[str, dict[str, Any]], subtitle: str) -> Figure:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for axes, (name, (title, series_count)) in zip(figure.subplots(2, 2).flat, CASES.items(), strict=True):
        labels, times = zip(*sorted(get_best_times(results[name]).items(), key=lambda item: -item[1]), strict=True)
        rates = [series_count / seconds for seconds in times]
        bars = axes.barh(
            labels, rates, color=["tab:blue" if label.startswith("t2sfast") else "silver" for label in labels]
        )
        axes.bar_label(bars, [f"{rate:,.0f}" if rate >= 50 else f"{rate:.1f}" for rate in rates], padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.15 * max(rates)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"Series of 96 points per second: {subtitle}")
    return figure


def format_row(name: str, result: dict[str, Any]) -> str:
    cells = [
        name,
        f"{result['seconds'] * 1e3:.4g} ms",
        f"{result['ratio']:.2f}x {result['fastest_baseline']}" if "ratio" in result else "",
        f"{result['fraction_of_peak']:.0%}" if "fraction_of_peak" in result else "",
        f"{(result['peak_bytes'] or 0) / 1e6:.0f} MB",
        "; ".join(
            f"{label} {seconds * 1e3:.4g}" for label, seconds in (result["baselines"] | result["variants"]).items()
        ),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in args.files]
    results = {
        entry["name"]: entry["extra_info"]
        for run in runs
        for entry in run["benchmarks"]
        if "baselines" in entry["extra_info"]
    }
    first_result, processor = results[next(iter(CASES))], runs[0]["machine_info"]["cpu"]["brand_raw"]
    plot_throughput(results, f"{processor}, {first_result['threads']} threads, {first_result['isa']}").savefig(
        args.output, dpi=90
    )
    print("\n".join(format_row(name, result) for name, result in results.items()))


if __name__ == "__main__":
    main()
