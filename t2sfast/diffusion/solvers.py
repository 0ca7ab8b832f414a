"""ODE solvers that are generic in the state, which may be a tensor or the name of a value in an ONNX graph."""

from collections.abc import Callable
from dataclasses import dataclass

# step(origin, z, timestep, start, stop) returns `origin` plus the velocity at (`z`, `timestep`), multiplied by the
# path time between the timesteps `start` and `stop`.
type StepFunction[State] = Callable[[State, State, float, float, float], State]


@dataclass(frozen=True)
class SamplerConfig:
    steps: int
    guidance: float = 1.0  # the paper's 1 + δ; at 1 the unconditional pass is skipped
    solver: str = "euler"
    start: float = 0.0
    stop: float = 1.0


def integrate_ode[State](step: StepFunction[State], z: State, config: SamplerConfig) -> State:
    interval = (config.stop - config.start) / config.steps
    for i in range(config.steps):
        z = SOLVERS[config.solver](step, z, config.start + i * interval, min(1.0, config.start + (i + 1) * interval))
    return z


def take_euler_step[State](step: StepFunction[State], z: State, start: float, stop: float) -> State:
    """First order, with one evaluation."""
    return step(z, z, start, start, stop)


def take_midpoint_step[State](step: StepFunction[State], z: State, start: float, stop: float) -> State:
    """Second order, with two evaluations. Unlike Heun's method it never evaluates timestep 1, where velocity is 0/0."""
    midpoint = (start + stop) / 2
    return step(z, step(z, z, start, start, midpoint), midpoint, start, stop)


SOLVERS = {"euler": take_euler_step, "midpoint": take_midpoint_step}
