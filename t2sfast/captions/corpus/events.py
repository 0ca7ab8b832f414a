"""The event component of a synthetic series: spikes, bursts, bumps, blocks and jumps."""

from random import Random

import numpy as np
import torch

from t2sfast.captions.corpus.synthetic_spec import EventSpec, InfeasibleSpecError
from t2sfast.models.t2s.constants import EVENT_REGIONS
from t2sfast.models.t2s.control_signals import sample_event_positions

EVENT_POSITION_SLOTS = {"at", "at2", "at3", "until"}


def _draw_profile(
    event: EventSpec, offset: np.ndarray, spacing: float, relative_width: float, random: Random
) -> np.ndarray:
    """Return one occurrence, with height 1 at `offset` 0. `spacing` is the minimum distance between occurrences."""
    if event.kind == "spike":
        neighbor_height = random.uniform(0, 0.4) * (relative_width > 0.6)
        return (offset == 0) + neighbor_height * (np.abs(offset) == 1)
    if event.kind == "jump":
        return (offset >= 0) * 1.0
    width = max(1.0, min(spacing * (0.25 + 0.3 * relative_width), len(offset) * (0.07 + 0.13 * relative_width)))
    if event.kind == "burst":
        return np.exp(-offset.clip(0) / (0.45 * width)) * (offset >= 0)
    if event.kind == "bump":
        return np.exp(-((offset / (0.55 * width)) ** 2))
    event.width = max(2, round(width))
    return ((offset >= 0) & (offset < event.width)) * 1.0


def draw_events(
    events: list[EventSpec], length: int, signal_std: float, slots: set[str], random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """Return the level shifts and the transients, scaled by `signal_std`. Sets each event's positions and height."""
    level_shifts, transients = np.zeros(length), np.zeros(length)
    all_positions: list[int] = []
    for event in events:
        count = random.randint(event.min_count, event.max_count)
        region = EVENT_REGIONS[(event.region or "anywhere") if slots & EVENT_POSITION_SLOTS else event.sampling_region]
        arguments = [random.random() for _ in range(count)], count, region, length
        event.positions = sample_event_positions(*(torch.tensor([argument]) for argument in arguments))[0].tolist()
        all_positions += event.positions
        if len(all_positions) > 1 and np.diff(sorted(all_positions)).min() < 2:
            raise InfeasibleSpecError("two events are less than 2 points apart")
        spacing = float(np.diff(event.positions).min()) if count > 1 else length
        signs = [{"+": 1, "-": -1}.get(event.sign, (-1) ** i) for i in range(count)]
        if event.sign == "~":
            polarity = random.choice((1, -1))
            signs = [polarity * sign for sign in random.sample(signs, count)]
        max_height, relative_width = max(1.0, signal_std * 3.2) * random.uniform(0.8, 1.3), random.random()
        if signal_std and event.kind == "jump":
            max_height *= 1.4 if count == 1 else 0.7 / count**0.5
        heights = [max_height * random.uniform(0.7, 1) for _ in signs]
        event.height = heights[0]
        target = level_shifts if event.kind == "jump" else transients
        for position, sign, height in zip(event.positions, signs, heights, strict=True):
            target += (
                sign * height * _draw_profile(event, np.arange(length) - position, spacing, relative_width, random)
            )
    return level_shifts, transients
