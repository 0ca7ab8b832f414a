import pytest

from t2sfast.data.cells import Source
from t2sfast.data.panel import read_panel


@pytest.mark.parametrize(
    ("na", "expected"), [("none", [5, -200, 7]), (["none"], [5, -200, 7]), (5, [7]), (None, [5, 6, 7])]
)
def test_source_accepts_string_path_and_single_marker(tmp_path, na, expected):
    (tmp_path / "data.csv").write_text("y\n5\n-200\n7\n")
    assert read_panel(Source(str(tmp_path / "data.csv"), na=na)).series[0].values.tolist() == expected


def test_source_rejects_unknown_absent_value():
    with pytest.raises(ValueError, match="absent='0' must be zero or missing"):
        Source("data.csv", absent="0")
