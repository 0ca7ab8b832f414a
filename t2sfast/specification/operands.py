"""The values of other columns as a relation sees them: delayed, weighted and combined."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from t2sfast.specification.series_spec import Component
from t2sfast.specification.timeline import EPSILON, Timeline


class Column(NamedTuple):
    """One sample of one column."""

    values: np.ndarray
    labels: np.ndarray
    period: float | None = None  # of its first season, in steps

    def select_usual_values(self) -> np.ndarray:
        """Return the values outside events, or all of them if there are too few."""
        usual_values = self.values[self.labels == 0]
        return usual_values if len(usual_values) > 1 else self.values


def get_lag(term: Component, index: int, timeline: Timeline) -> float:
    """Return the delay of operand `index` of `term` in steps. A lead is negative."""
    lag, lead = (term.get(role, index=index) for role in ("lag", "lead"))
    return (timeline.to_steps(lag) if lag else 0) - (timeline.to_steps(lead) if lead else 0)


def _extend_backwards(column: Column, count: int) -> np.ndarray:
    """Return `count` values without events that precede `column`: its cycle continued, or else its reflection."""
    span = round(math.ceil(count / column.period) * column.period) if column.period else len(column.values)
    is_periodic = span < len(column.values)
    stop = (span if is_periodic else count) + 1
    values, usual_indices = column.values[:stop], np.flatnonzero(column.labels[: 2 * stop] == 0)
    if len(usual_indices):
        values = np.interp(np.arange(len(values)), usual_indices, column.values[usual_indices])
    if not is_periodic:
        return np.pad(values, (count, 0), "reflect")[:count]
    continued = values[span - count : span] + (values[0] - values[span])
    return np.asarray(continued.clip(column.values.min(), column.values.max()))


def delay_column(column: Column, lag: float) -> Column:
    """Return `column` `lag` steps later. A fraction of a step is interpolated."""
    if lag < 0:
        reverse = delay_column(Column(column.values[::-1], column.labels[::-1], column.period), -lag)
        return Column(reverse.values[::-1], reverse.labels[::-1], column.period)
    if not (count := math.ceil(lag - EPSILON)):
        return column
    length, fraction = len(column.values), count - lag
    values = np.concatenate([_extend_backwards(column, count), column.values])
    labels = np.pad(column.labels, (count, 0))
    if fraction < EPSILON:
        return Column(values[:length], labels[:length], column.period)
    blended = values[:length] + fraction * np.diff(values[: length + 1])
    earlier_labels, later_labels = labels[:length], labels[1 : length + 1]
    return Column(blended, np.maximum(earlier_labels, later_labels), column.period)


def collect_operands(term: Component, columns: Mapping[str, Column], timeline: Timeline) -> list[Column]:
    """Return the delayed sources and subtrahends of `term`, followed by its factors and divisors."""
    return [delay_column(columns[name], get_lag(term, index, timeline)) for index, name in enumerate(term.references)]


def _scale_returns(values: np.ndarray, factor: float) -> np.ndarray:
    if values.min() > 0:
        return np.asarray(values[0] * (values / values[0]) ** factor)
    return np.asarray(values[0] + factor * (values - values[0]))


def evaluate_term(term: Component, operands: list[Column]) -> np.ndarray:
    """Evaluate `term` on the result of `collect_operands`, without its offset and its flag "negative"."""
    remaining, addends = iter(operands), list[np.ndarray]()
    for role, sign in (("source", 1), ("subtrahend", -1)):
        for _ in term.arguments.get(role, ()):
            values, weight = next(remaining).values, sign * term.get("times", index=len(addends), default=1)
            addends.append(_scale_returns(values, weight) if "returns" in term.flags else weight * values)
    function = np.maximum if "max" in term.flags else np.minimum if "min" in term.flags else np.add
    result = function.reduce(addends) / (len(addends) if "mean" in term.flags else 1)
    for _ in term.arguments.get("factor", ()):
        result *= next(remaining).values
    for divisor in remaining:
        result = np.divide(result, divisor.values, out=np.zeros_like(result), where=divisor.values != 0)
    return np.asarray(result.cumsum() if "monotonic" in term.flags else result)
