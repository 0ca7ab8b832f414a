import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from t2sfast.cli import scenario
from t2sfast.plotting.events import plot_columns

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "scenarios"
TEXT = """length = 48
start = 2025-03-03
freq = "h"
seed = 0
labels = true
[columns]
load = "around 40, with two spikes"
"=a,b" = { components = [{ kind = "relation", source = "load", times = 2 }] }
"""


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("servers", "abs(errors - 0.02 * requests) <= 0.5"),
        (
            "retail",
            "abs(revenue - units * price) < 1e-6 and abs(units - 0.15 * (2 + (price < 9)) * visitors) < 0.51",
        ),
        ("market", "abs(portfolio - 0.6 * equities - 0.4 * bonds) < 1e-6"),
    ],
)
def test_example_runs_without_warnings(cli, generator, name, identity):
    path = EXAMPLE_DIRECTORY / f"{name}.toml"
    assert cli(f"generate --scenario {path} --samples 2 -o out.parquet") == (0, "", "")
    settings, table = tomllib.loads(path.read_text()), pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(table, generator.generate_df(settings.pop("columns"), **settings | {"samples": 2}))
    assert table.eval(identity).all() and (table.filter(like="_event") != "").any().all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_csv_in_chunks_has_the_values_and_an_escaped_header(cli, monkeypatch, encoding):
    Path("s.toml").write_text(TEXT, encoding, newline="\r\n")
    monkeypatch.setattr(scenario, "CHUNK_POINT_COUNT", 10)
    status, stdout, stderr = cli("generate --scenario s.toml --explain")
    assert status == 0 and "relation: source load; times 2" in stderr
    assert stdout.startswith('unique_id,ds,load,"\'=a,b",load_event,"\'=a,b_event"\n1,2025-03-03 00:00:00,')
    assert cli("generate --scenario s.toml -o out.csv").status == 0
    table = pd.read_csv("out.csv")
    assert Path("out.csv").read_text() == stdout and len(table) == 48 and table.load_event.count() == 2
    np.testing.assert_allclose(table.iloc[:, 3], 2 * table.load)


def test_plot_is_written_and_shades_each_event(cli):
    Path("s.toml").write_text(TEXT)
    assert cli("generate --scenario s.toml -o out.csv --plot out.svg").status == 0
    assert "spike" in Path("out.svg").read_text()
    labels = np.array([[0, 1, 1, 0, 0, 1, 1, 1]], np.int8)
    (shading,) = (
        plot_columns(np.ones((1, 8)), labels, ["", "window"], ["y"], pd.RangeIndex(1, 9), 1).axes[0].collections
    )
    assert [sorted({*x.vertices[:, 0]}) for x in shading.get_paths()] == [[2, 3], [6, 8]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lenght = 5\n[columns]", "", "s.toml is not a valid scenario: unknown key 'lenght'"),
        ("length = ", "", "s.toml is not a valid scenario"),
        ("length = 5", "", "needs a table [columns]"),
        ('[columns]\ny = "rises"\nsamples = 5', "", "samples must come before [columns]"),
        ("[columns]\ny = 5", "", "columns.y must be a caption or a specification"),
        ('samples = 0\n[columns]\ny = "rises"', "", "s.toml: samples must be an integer"),
        ('[columns]\ny = "follows demand"', "", "'demand', which is not a column"),
        (TEXT, "--min 0", "--min cannot be used with --scenario"),
        (TEXT, "-o out.npy", "must end in .csv or .parquet"),
    ],
)
def test_invalid_scenario_writes_nothing(cli, text, options, message):
    Path("s.toml").write_text(text)
    status, _, stderr = cli(f"generate --scenario s.toml -o out.csv {options}")
    assert status == 1 and message in stderr
    assert [x.name for x in Path().iterdir()] == ["s.toml"]
