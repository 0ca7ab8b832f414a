import math

import pytest

from t2sfast.diffusion.solvers import SamplerConfig, integrate_ode


def compute_global_error(solver, steps):
    """Integrate dz/dt = -2tz, whose solution is exp(-t²)."""

    def take_step(origin, z, t, start, stop):
        return origin - (stop - start) * 2 * t * z

    return abs(integrate_ode(take_step, 1.0, SamplerConfig(steps, solver=solver)) - math.exp(-1))


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("midpoint", 2)])
def test_order_of_convergence(solver, order):
    error_ratio = compute_global_error(solver, 64) / compute_global_error(solver, 128)
    assert math.log2(error_ratio) == pytest.approx(order, abs=0.05)
