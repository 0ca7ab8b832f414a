"""Plot the README's gallery: `python examples/gallery.py docs/gallery.png`.

The captions are the first ten development scenarios, and the first two of over 200 characters. Each
subplot shows the first three samples at seed 0, with default settings. Nothing is selected or regenerated.
"""

import json
import sys
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

import t2sfast

SCENARIO_PATH = Path(__file__).parents[1] / "bench" / "quality" / "scenarios" / "development.jsonl"

scenarios = [json.loads(line) for line in SCENARIO_PATH.read_text().splitlines()]
selection = [x for x in scenarios if x["group"] != "values"][:10]
selection += [x for x in scenarios if len(x["caption"]) > 200][:2]
figure = Figure((13, 9), dpi=100, layout="constrained")
for axes, scenario in zip(figure.subplots(4, 3).flat, selection, strict=True):
    calendar = {name: scenario.get(name) for name in ("start", "freq")}
    batch = t2sfast.generate(scenario["caption"], scenario["length"], samples=3, seed=0, **calendar)
    for sample, color in zip(batch[::-1], ("#c9d6e2", "#8fb3d1", "#14568f"), strict=True):
        axes.plot(range(1, len(sample) + 1), sample, color, linewidth=1.1)
    axes.set_title(textwrap.fill(f"“{scenario['caption']}”", 55), fontsize=9, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.margins(x=0.01)
figure.savefig(sys.argv[1])
