"""Corpus examples from public data: random windows, captioned with their domain and sampling interval."""

from bisect import bisect_right
from random import Random
from typing import NamedTuple

import numpy as np

from t2sfast.captions.analysis.period import has_period
from t2sfast.captions.description.describe import TaggedCaption, write_tagged_caption
from t2sfast.captions.templates.expander import Expander, normalize_text
from t2sfast.captions.templates.grammar import NARRATION_DIRECTORY, load_grammar
from t2sfast.data.public import DAY, HOUR, MINUTE, MONTH, QUARTER, WEEK, PublicData

INTERVAL_NAMES = {
    5 * MINUTE: "5min", 10 * MINUTE: "10min", 15 * MINUTE: "15min", 30 * MINUTE: "30min", HOUR: "hour",
    DAY: "day", WEEK: "week", MONTH: "month", QUARTER: "quarter",
}  # fmt: skip
# (name, period in points) of the seasonality at each sampling interval.
SEASONALITIES = {interval: ("daily", DAY // interval) for interval in INTERVAL_NAMES if interval < DAY} | {
    DAY: ("weekly", 7), WEEK: ("yearly", 52), MONTH: ("yearly", 12), QUARTER: ("yearly", 4),
}  # fmt: skip
# Sampling weights of the domains with very much or very little data. The default weight is 1.
DOMAIN_WEIGHTS = {
    "temperature": 5.0, "demand": 3.0, "traffic": 3.0, "electricity": 2.0, "market": 3.0, "cpu": 2.0, "business": 2.0,
    "bikes": 2.0, "machine-temperature": 2.0, "sensor": 2.0, "pollution": 1.5, "food-price": 0.3, "trade": 0.3,
    "drought": 0.3, "unemployment": 0.4, "flu": 0.4, "server": 0.2, "disk": 0.4, "travel-time": 0.4, "latency": 0.5,
}  # fmt: skip


class Window(NamedTuple):
    values: np.ndarray  # the span, and the context before and after it
    start: int  # of the span
    length: int
    domain: str
    interval: int  # seconds between points

    @property
    def span_values(self) -> np.ndarray:
        return self.values[self.start : self.start + self.length]


def draw_window(
    data: PublicData, length: int, context_lengths: tuple[int, int], rng: np.random.Generator
) -> Window | None:
    """Return a window with a non-constant span of `length` points, or None if 8 attempts find none."""
    random, total_length = Random(rng.random()), length + sum(context_lengths)
    domains = [name for name, group in data.series_by_domain.items() if len(group[0].values) >= total_length]
    if not domains:
        return None
    for domain in random.choices(domains, [DOMAIN_WEIGHTS.get(name, 1.0) for name in domains], k=8):
        group = data.series_by_domain[domain]  # sorted by descending length
        eligible_count = bisect_right(group, -total_length, key=lambda series: -len(series.values))
        # Taking the longer of two draws reduces the weight of short segments between gaps.
        series = group[min(random.randrange(eligible_count), random.randrange(eligible_count))]
        stride = _choose_stride(series.interval, len(series.values) // total_length, random)
        start = random.randrange(len(series.values) - total_length * stride + 1)
        blocks = series.values[start : start + total_length * stride].reshape(total_length, stride)
        values = blocks.mean(axis=1) if stride > 1 and random.random() < 0.5 else blocks[:, 0].copy()
        window = Window(values, context_lengths[0], length, domain, series.interval * stride)
        if np.ptp(window.span_values) > 1e-9 * abs(values[window.start]):
            return window
    return None


def caption_window(window: Window, rng: np.random.Generator) -> TaggedCaption:
    """Describe the shape (50%), the shape with the domain as subject (30%), or only the domain and season (20%)."""
    random = Random(rng.random())
    if (draw := random.random()) < 0.5:
        return write_tagged_caption(window.span_values, rng)
    expander = Expander(load_grammar(NARRATION_DIRECTORY), random)
    subject = expander.expand(f"domain-{window.domain}", {})
    if window.interval in INTERVAL_NAMES and random.random() < (0.4 if draw < 0.8 else 0.6):
        rule = "rate" if draw < 0.8 or random.random() < 0.6 else "sampled"
        rate = expander.expand(f"{rule}-{INTERVAL_NAMES[window.interval]}", {})
        subject = f"{rate} {subject}" if rule == "rate" else f"{subject} {rate}"
    if draw < 0.8:
        return write_tagged_caption(window.span_values, rng, subject if random.random() < 0.5 else f"the {subject}")
    name, period = SEASONALITIES.get(window.interval, ("", 0))
    is_seasonal = period > 0 and has_period(window.span_values, period)
    rule = f"loose-{name}" if is_seasonal and random.random() < 0.5 else "loose"
    return TaggedCaption(normalize_text(expander.expand(rule, {"it": subject})), float(period) if is_seasonal else None)


def _choose_stride(interval: int, max_stride: int, random: Random) -> int:
    """Downsample with probability 0.5, preferring the intervals in INTERVAL_NAMES and especially HOUR."""
    if random.random() < 0.5:
        return 1
    strides = [target // interval for target in (*INTERVAL_NAMES, HOUR, HOUR, HOUR) if target % interval == 0] + [2, 3]
    return random.choice([stride for stride in strides if 1 < stride <= max_stride] or [1])
