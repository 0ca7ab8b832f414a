"""One training example."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Example:
    caption: str  # each number is tagged with its role
    values: np.ndarray  # the span, and any context before and after it
    span: tuple[int, int]  # (start index, length) of the values that the caption describes
    known: np.ndarray | None = None  # mask of the values that the model receives for inpainting
    # Labels of the control sampler: periodicity, chirp rate, event count, event region.
    control_indices: tuple[int, int, int, int] = (0, 0, 0, 0)
    periodicity: tuple[float, float, float] = (0.0, 0.0, 0.0)  # cycles per point, phase at the span's start, chirp
    event_positions: list[int] = field(default_factory=list)  # relative to the span's start
    roles: list[int] | None = None  # of the numbers, if `caption` has no tags

    @property
    def span_values(self) -> np.ndarray:
        return self.values[self.span[0] : sum(self.span)]
