"""Optimal piecewise linear segmentation by dynamic programming, for all segment counts in one pass."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

BLOCK_COUNT = 16  # each block's argmax and argmin are candidates, which bounds the search at any length
EXTREME_BONUS = 0.015  # reward for a breakpoint at a global extreme, as a fraction of the total sum of squares


@dataclass(slots=True)
class Segmentation:
    """The minimum-cost paths through the candidate breakpoints of one curve."""

    points: list[int]
    errors: list[float]  # [k]: the squared error of the best path of k + 1 segments
    _cost: np.ndarray  # [b, a]: the squared error of the segment from candidate a to candidate b
    _backpointers: list[list[int]]  # [k][b]: the candidate before b, on the best path of k + 2 segments to b
    _extremes: list[int]

    def get_breakpoints(self, segment_count: int, via_extremes: bool = False) -> list[tuple[int, float]]:
        """Return (index, squared error of the segment ending there) pairs. `via_extremes` may add two segments."""
        path = [len(self.points) - 1]
        for previous in self._backpointers[: segment_count - 1][::-1]:
            path.append(previous[path[-1]])
        path = [0, *path[::-1]]
        if via_extremes:
            min_distance = self.points[-1] / 12
            retained = [
                i for i in path if all(abs(self.points[i] - self.points[j]) > min_distance for j in self._extremes)
            ]
            path = sorted({0, path[-1], *retained, *self._extremes})
        return [(0, 0.0)] + [(self.points[b], self._cost.item(b, a)) for a, b in pairwise(path)]


def find_segmentations(
    y: np.ndarray, max_segments: int, variance: np.ndarray, allowed_mask: np.ndarray
) -> list[Segmentation]:
    """Segment each row of `y`. Interior breakpoints are restricted to `allowed_mask`."""
    row_count, n = y.shape
    candidate_mask = _select_candidates(y) & allowed_mask
    candidate_mask[:, 0] = candidate_mask[:, -1] = True
    rows, candidate_counts = np.arange(row_count)[:, None], candidate_mask.sum(1)
    # Rows with fewer candidates are padded with index n - 1; a segment between duplicates has infinite cost.
    points = np.sort(np.where(candidate_mask, np.arange(n), n - 1), axis=1)[:, : candidate_counts.max()]
    heights, last_index = y[rows, points], candidate_counts[:, None] - 1
    errors = _compute_segment_errors(y, points, heights)
    extremes = np.stack((heights.argmax(1), heights.argmin(1)), 1)
    reward = np.zeros(points.shape)
    reward[rows, extremes] = (EXTREME_BONUS * variance * n)[:, None]
    reward[rows, last_index] = 0
    cost = errors - reward[:, :, None]
    segment_count = min(max_segments, points.shape[1] - 1)
    best_costs, previous = (
        np.empty((row_count, segment_count, points.shape[1])),
        np.empty((segment_count - 1, *points.shape), np.intp),
    )
    best_costs[:, 0] = cost[:, :, 0]
    totals, offsets = np.empty_like(cost), np.arange(0, cost.size, points.shape[1]).reshape(points.shape)
    for k in range(1, segment_count):
        np.add(cost, best_costs[:, k - 1, None], out=totals).argmin(2, out=previous[k - 1])
        best_costs[:, k] = totals.take(offsets + previous[k - 1])
    final_errors, backpointers = best_costs[rows, :, last_index][:, 0].tolist(), previous.swapaxes(0, 1).tolist()
    return [
        Segmentation(
            indices[:candidate_count],
            final_errors[row][: candidate_count - 1],
            errors[row],
            backpointers[row][: candidate_count - 2],
            row_extremes,
        )
        for row, (indices, candidate_count, row_extremes) in enumerate(
            zip(points.tolist(), candidate_counts.tolist(), extremes.tolist(), strict=True)
        )
    ]


def _select_candidates(y: np.ndarray) -> np.ndarray:
    n = y.shape[1]
    if n <= 2 * BLOCK_COUNT + 8:
        return np.ones(y.shape, bool)
    width = -(-n // BLOCK_COUNT)
    starts = np.minimum(np.arange(0, n, width), n - width)
    blocks = y[:, starts[:, None] + np.arange(width)]
    jumps = np.abs(np.diff(y)).argpartition(-6)[:, -6:]
    indices = np.concatenate((starts + blocks.argmax(2), starts + blocks.argmin(2), jumps, jumps + 1), axis=1)
    candidate_mask = np.zeros(y.shape, bool)
    candidate_mask[np.arange(len(y))[:, None], indices] = True
    return candidate_mask


def _compute_segment_errors(y: np.ndarray, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """[row, b, a]: the squared error of the line from point a to the later point b, from prefix sums."""
    rows, candidate_count = np.arange(len(y))[:, None], points.shape[1]
    sums = [terms.cumsum(1)[rows, points] for terms in (y, y * np.arange(y.shape[1]), y * y)]
    later, earlier = np.tri(candidate_count, k=-1, dtype=bool).nonzero()
    statistics = np.stack((points, heights, *sums))
    at_a = statistics.take(earlier, 2)
    count, rise, total, weighted_total, squared_total = statistics.take(later, 2) - at_a
    t, heights, is_duplicate = at_a[0], at_a[1], count == 0
    count[is_duplicate] = 1
    moment = weighted_total - t * total
    error = squared_total + heights * (count * heights - 2 * total)
    error += rise * ((count + 1) * (heights + rise * (1 / 3 + 1 / (6 * count))) - 2 * moment / count)
    error[is_duplicate] = np.inf
    errors = np.full((len(y), candidate_count * candidate_count), np.inf)
    errors[:, later * candidate_count + earlier] = np.maximum(error, 0, out=error)
    return errors.reshape(-1, candidate_count, candidate_count)
