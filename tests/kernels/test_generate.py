import pytest
import torch

from t2sfast import Generator
from t2sfast.models.t2s.config import DiTConfig, EncoderConfig, T2SConfig
from tests.support.random_models import compute_max_relative_error, create_random_model

SMALL_CONFIG = T2SConfig(
    dit=DiTConfig(width=64, depth=1, heads=2, hidden=32, condition_dim=16),
    encoder=EncoderConfig(192, 64, 2, 32, 1, 1, 64, 2, 1),
)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-3)])
def test_triton_generation_matches_native_backend(device: torch.device, precision: str, tolerance: float) -> None:
    """Covers three patch sizes and a multi-tile sequence. fp16 runs the fused sublayers, and fp32 the unfused ones."""
    captions, lengths = ["rises from 3 to 8", "a slow wave", "falls, then recovers"], [13, 50, 518]
    actual, expected = (
        Generator(create_random_model(SMALL_CONFIG), *runtime_args).generate(
            captions, lengths, seed=5, steps=2, guidance=2.0
        )
        for runtime_args in ((device, precision, "triton"), ("cpu", "fp32", "native"))
    )
    assert compute_max_relative_error(actual, expected) < tolerance
