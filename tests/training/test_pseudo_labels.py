import numpy as np
import pytest

from t2sfast.tokenization.number_roles import Role
from t2sfast.training.pseudo_labels import verify_roles


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([10, 20, 5, 10], [Role.VALUE, Role.VALUE, Role.POSITION, Role.SIZE]),
        ([10, 20, 5, 900], [Role.VALUE, Role.VALUE, Role.POSITION, Role.OTHER]),
        ([10, 2019, 5, 10], [Role.VALUE, Role.OTHER, Role.POSITION, Role.SIZE]),
        ([-500, 2019, 5, 10], [Role.OTHER, Role.OTHER, Role.POSITION, Role.OTHER]),
        ([15, 15.1, 5, 0.1], [Role.OTHER, Role.OTHER, Role.POSITION, Role.OTHER]),  # the implied scale is too small
    ],
)
def test_verify_roles_resets_numbers_that_do_not_fit_the_series(numbers, expected):
    roles = np.array([Role.VALUE, Role.VALUE, Role.POSITION, Role.SIZE])
    assert verify_roles(roles, np.array(numbers), np.linspace(10, 20, 30)).tolist() == expected
