import io

import numpy as np
import pytest

from t2sfast.cli.terminal_chart import render_chart

pytestmark = pytest.mark.filterwarnings("error")


def test_downsampling_preserves_single_point_spike():
    values = np.zeros(100_003)
    values[54_321] = 1
    top_line = render_chart(values, "1", "100003", 60, 5).splitlines()[0]
    assert top_line.startswith("1 ┤") and len(top_line[3:].strip()) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_terminal_output_is_chart_without_control_characters(cli, monkeypatch, encoding):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdout", terminal)
    monkeypatch.setenv("COLUMNS", "50")
    assert cli("generate 'rises \x1b[31m and then falls é' --samples 6").status == 0
    lines = terminal.buffer.getvalue().decode().splitlines()
    assert all(line.isprintable() and len(line) < 50 for line in lines)
    assert lines[0].startswith("sample 1: rises") and lines[-1].startswith("and 2 more")
