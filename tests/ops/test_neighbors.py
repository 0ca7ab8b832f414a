import pytest

from t2sfast.ops import Packing
from t2sfast.ops.neighbors import compute_neighbor_indices


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize(
    ("zero_padding", "expected"),
    [(False, [[0, 0, 1], [0, 1, 2], [1, 2, 2], [3, 3, 3]]), (True, [[4, 0, 1], [0, 1, 2], [1, 2, 4], [4, 3, 4]])],
)
def test_indices_stay_within_each_sequence(backend: str, zero_padding: bool, expected: list[list[int]]) -> None:
    assert compute_neighbor_indices(Packing([3, 0, 1]), 1, zero_padding, backend).tolist() == expected
