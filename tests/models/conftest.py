import numpy as np
import pytest

from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.config import GridConfig


@pytest.fixture(scope="session")
def layout_factory():
    """Builds a layout of random lengths below `max_length`, plus 2 and 3001. Half of the spans have a random start."""

    def build_layout(row_count, max_length):
        rng = np.random.default_rng(0)
        lengths = np.append(rng.integers(2, max_length, row_count - 2), [2, 3001])
        starts = rng.integers(0, lengths) * rng.integers(0, 2, row_count)
        return PackedLayout(GridConfig(), lengths, np.stack([starts, rng.integers(1, lengths - starts + 1)], 1))

    return build_layout
