"""Ranges from which each sample draws one value, as in "a level between 200 and 900"."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from t2sfast.specification.moments import Duration, SpecError


class NumberRange(float):
    """It equals its midpoint, so code that runs before the draw can treat it as a number."""

    bounds: tuple[float, float]

    def __new__(cls, first: float, second: float) -> Self:
        number = super().__new__(cls, (first + second) / 2)
        number.bounds = min(first, second), max(first, second)
        return number

    def __getnewargs__(self) -> tuple[float, float]:  # type: ignore[override]
        return self.bounds


def create_range(first: Any, second: Any) -> Any:
    """Return the range between two numbers, or between two durations in the unit of `first`."""
    if not isinstance(first, Duration):
        return NumberRange(first, second)
    if first.unit == second.unit:
        return Duration(NumberRange(first.count, second.count), first.unit)
    if not first.seconds or not second.seconds:
        raise SpecError(f"the range from {first} to {second} mixes units that cannot be converted")
    return Duration(NumberRange(first.count, first.count * second.seconds / first.seconds), first.unit)


def get_bounds(value: Any) -> list[Any]:
    """Return the two ends of `value`, or an empty list if it is not a range."""
    if isinstance(value, Duration):
        return [Duration(count, value.unit) for count in get_bounds(value.count)]
    return list(value.bounds) if isinstance(value, NumberRange) else []


def map_number(function: Callable[[float], float], value: float) -> float:
    """Apply `function` to a number, or to both ends of a range."""
    return NumberRange(*map(function, value.bounds)) if isinstance(value, NumberRange) else function(value)


def draw_value(value: Any, rng: np.random.Generator, is_discrete: bool) -> Any:
    """Return `value`, or a uniform draw if it is a range. A number of steps is always discrete."""
    if not (bounds := get_bounds(value)):
        return value
    if isinstance(value, Duration):
        return Duration(draw_value(value.count, rng, is_discrete or value.unit == "step"), value.unit)
    low, high = bounds
    is_whole = is_discrete and low % 1 == high % 1 == 0
    return low + (high - low) * rng.random() if not is_whole else low + (high - low + 1) * rng.random() // 1
