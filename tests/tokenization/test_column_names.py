import pytest

from t2sfast.tokenization.column_names import find_column_names
from t2sfast.tokenization.parser_tokens import tokenize_caption
from tests.specification.support import load_tokenizer

NAMES = ["cpu", "cpu_temp", "pageViews", "sensor_1", "orders", "A", "cost ($)", "daily_sales"]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("CPU temp follows the cpu's load", ["cpu_temp", "cpu"]),
        ("page views plus Sensor 1, not sensor_12 or cpus2", ["pageViews", "sensor_1"]),
        ("a copy of A per order", ["A", "orders"]),
        ("twice cost ($)", ["cost ($)"]),
    ],
)
def test_usual_spellings_are_found(caption, expected):
    assert [x.name for x in find_column_names(caption, NAMES)] == expected


def test_number_or_unit_inside_a_name_is_not_a_literal():
    caption = "daily sales minus 2 times sensor 1"
    tokens = tokenize_caption(caption, load_tokenizer(), find_column_names(caption, NAMES))
    assert [x.name or x.value for x in tokens.literals.values()] == ["daily_sales", -2, "sensor_1"]
