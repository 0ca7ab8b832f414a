"""The CPU kernels for control variables and control signals, compared with their PyTorch references."""

import pytest
import torch

from t2sfast.models.t2s.config import STRIDE
from t2sfast.models.t2s.constants import CONTROL_CLASS_COUNTS, UNIFORM_COUNT
from t2sfast.models.t2s.control_signals import ControlSampler, build_control_signals


@pytest.fixture(scope="module")
def layout(layout_factory):
    return layout_factory(600, 150)


def sample_control_variables(layout, has_history, backend):
    generator = torch.Generator().manual_seed(0)
    logits, uniform_noise, parsed_numbers, history = (
        torch.rand(len(layout), width, generator=generator)
        for width in (sum(CONTROL_CLASS_COUNTS), UNIFORM_COUNT, 3, 3)
    )
    parsed_numbers = (60 * parsed_numbers - 20).clamp(min=0).round()
    history[:, 0] = (history[:, 0] - 0.5).clamp(min=0)
    return ControlSampler()(
        4 * logits, parsed_numbers, uniform_noise, layout, history if has_history else None, backend
    )


@pytest.mark.parametrize("has_history", [False, True])
@torch.no_grad()
def test_native_control_variables_match_reference(layout, has_history):
    actual, expected = (sample_control_variables(layout, has_history, backend) for backend in ("native", "torch"))
    torch.testing.assert_close(actual.periodicity, expected.periodicity)
    assert torch.equal(actual.event_positions, expected.event_positions)
    assert actual.event_positions.max() > 100


@pytest.mark.parametrize("has_known_values", [False, True])
@torch.no_grad()
def test_native_control_signals_match_reference(layout, has_known_values):
    generator = torch.Generator().manual_seed(1)
    known = torch.randn(layout.frames.total, STRIDE, generator=generator)
    position_mask = torch.randn(layout.padded_latents.total, STRIDE, generator=generator)
    variables = sample_control_variables(layout, False, "torch")
    arguments = layout, variables, position_mask, known.where(known > -0.5, torch.nan) if has_known_values else None
    torch.testing.assert_close(build_control_signals(*arguments, "native"), build_control_signals(*arguments, "torch"))
    with pytest.raises(ValueError, match="position_mask has the wrong shape"):
        build_control_signals(layout, variables, position_mask[1:], None, "native")
