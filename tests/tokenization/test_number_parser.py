import pytest

from t2sfast.tokenization.number_parser import find_numbers
from t2sfast.tokenization.number_roles import Role, tag_number


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from -5 to 1,500.5", [-5, 1500.5]),
        ("20-80, or 20–80, or 20 - 80", [20, 80] * 3),
        ("between −0.5 and .25.", [-0.5, 0.25]),
        ("$2.5M, -$4, $-4, €3bn, 40k, 7 million, $5m", [2.5e6, -4, -4, 3e9, 4e4, 7e6, 5e6]),
        ("every 5m, 5 MB, 12ms", [5, 5, 12]),
        ("1e-3 then 2E6", [1e-3, 2e6]),
        ("the 12th, the eighth, point 19.0.", [12, 8, 19]),
        ("Twenty-four, a dozen, two hundred and five, half a million", [24, 12, 205, 5e5]),
        ("between one hundred and two hundred", [100, 200]),
        ("two thousand five hundred", [2500]),
        ("minus five, negative 3, plus or minus 2", [-5, -3, 2]),
        ("points 3,7,11", [3, 7, 11]),
        ("someone often attends", []),
        ("from 10 000 to 1 250 000, then 100 000", [1e4, 1.25e6, 1e5]),
        ("from 0,5 to 2,5", [0.5, 2.5]),
        ("from 5 to 10 million", [5e6, 1e7]),
        ("between 2 and 3 billion, or 20-30k", [2e9, 3e9, 2e4, 3e4]),
        ("from 500 to 2 million, from 10 to 5k", [500, 2e6, 10, 5e3]),
        ("at steps 10 200", [10, 200]),
        ("at steps 10,20", [10, 20]),
        ("values 100 200 300", [100, 200, 300]),
        ("in (0,1) or [2,5]", [0, 1, 2, 5]),
        ("at 10,20,30", [10, 20, 30]),
        ("at timesteps 10,20", [10, 20]),
        ("at positions 20 150", [20, 150]),
        ("spikes at 50 100 150", [50, 100, 150]),
    ],
)
def test_find_numbers_parses_common_notations(text, expected):
    assert find_numbers(text).values == expected


def test_find_numbers_reads_roles_from_tags():
    numbers = find_numbers(f"{tag_number('-$3', Role.VALUE)} at {tag_number('four', Role.POSITION)} in 2020")
    assert (numbers.values, numbers.roles) == ([-3, 4, 2020], [Role.VALUE, Role.POSITION, Role.OTHER])
