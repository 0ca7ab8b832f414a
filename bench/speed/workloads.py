"""The captions that the CPU and GPU benchmarks generate from, and the FLOP count of a call."""

from collections.abc import Callable
from itertools import islice, product

from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

WORD_CHOICES = (
    "sales demand traffic price load temperature revenue pressure volume usage",
    "rises falls climbs drops grows declines increases sinks",
    "slowly quickly steadily sharply gently",
    "then and",
    "recovers collapses oscillates spikes stops",
)


def build_captions(count: int) -> list[str]:
    """Return `count` distinct captions (at most 4,000) of five tokens each."""
    return [" ".join(words) for words in islice(product(*map(str.split, WORD_CHOICES)), count)]


def build_long_captions(count: int) -> list[str]:
    """Return `count` distinct captions of 57 tokens each, nine of which are numbers."""
    return [
        f"The series starts at {20 + i} and climbs steadily to a peak of {2000 + i} at point {20 + i % 9}, then drops "
        f"sharply to {400 + i} by point 60, oscillates with a period of 6 points for the next 24 points, spikes to "
        f"{1500 + i} near the end, and finally settles at about {900 + i} with very little noise."
        for i in range(count)
    ]


def count_flops(function: Callable[[], object]) -> int:
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flop_counter:
        function()
    return flop_counter.get_total_flops()
