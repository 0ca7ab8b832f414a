"""DDPM (Ho et al. 2020), expressed on the linear path of rectified flow.

The DDPM state `a * data + s * noise` equals `a + s` times the flow's state at `t = a / (a + s)`. Both processes
therefore share one sampler, in which an Euler step is exactly a DDIM step (Song et al. 2021).
"""

import math
from typing import Any

from torch import Tensor

BETA_START, BETA_END = 0.1, 20.0  # the linear schedule from 1e-4 to 0.02, multiplied by its 1,000 steps


def compute_ddpm_time(timestep: Any) -> Any:
    """Map `timestep`, a tensor or a float from 0 (noise) to 1 (data), to the path time `t`."""
    remaining = 1 - timestep
    exponent = -remaining * (BETA_START + remaining * (BETA_END - BETA_START) / 2)
    alpha_bar = exponent.exp() if isinstance(exponent, Tensor) else math.exp(exponent)
    return alpha_bar**0.5 / (alpha_bar**0.5 + (1 - alpha_bar) ** 0.5)


def to_ddpm_state(z: Tensor, t: Tensor | float) -> Tensor:
    return z * (t**2 + (1 - t) ** 2) ** -0.5
