import numpy as np
import pytest
import torch

from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import GridConfig
from t2sfast.models.t2s.normalization import compute_center_and_scale
from t2sfast.models.t2s.number_features import build_number_features
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.tokenization.number_roles import Role
from t2sfast.tokenization.tokenizer import CLS_ID, FIRST_NUMBER_ID, Tokens


@pytest.mark.parametrize(
    ("low", "high", "size", "expected"),
    [
        (20, 80, 0, (50, 30)),
        (20, 80, 100, (50, 50)),
        (-40, -40, 0, (-40, 10)),
        (40, 40, 3, (40, 3)),
        (0, 0, 0, (0, 0.5)),
    ],
)
@torch.no_grad()
def test_scale_formula_is_identical_in_numpy_pytorch_and_the_native_kernel(low, high, size, expected):
    numbers = np.array([0, low, high, size], np.float64)
    assert compute_center_and_scale(*numbers[1:], np) == expected

    roles = np.array([Role.OTHER, Role.VALUE, Role.VALUE, Role.SIZE])
    tokens = Tokens(np.array([4]), np.array([CLS_ID, *[FIRST_NUMBER_ID] * 3]), numbers, roles)
    arguments = TokenBatch.from_tokens(tokens, "cpu"), torch.from_numpy(roles), PackedLayout(GridConfig(), [24]), None
    for backend in ("torch", "native"):
        normalization = build_number_features(*arguments, backend).normalization
        assert (normalization.center.item(), normalization.scale.item()) == expected
