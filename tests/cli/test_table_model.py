from pathlib import Path

import pandas as pd
import pytest

from t2sfast.generator import Generator
from tests.support.tables import create_table

load_generator = Generator.from_pretrained


@pytest.fixture(autouse=True)
def table(cli, monkeypatch):
    monkeypatch.setattr(Generator, "from_pretrained", load_generator)  # fitting must not change the cached instance
    table = create_table(400)
    table.to_csv("load.csv", index=False, sep=";", decimal=",")
    return table


def test_plain_table_is_learned_sampled_and_evaluated(cli):
    status, _, stderr = cli("train load.csv -o model --steps 2 --lengths 12")
    assert status == 0 and "columns load, heat, visits, rain" in stderr and not Path("model.checkpoints").exists()

    assert cli("generate --model model --samples 3 --seed 0 -o out.csv --plot out.png").status == 0
    expected = load_generator("model").generate_df(samples=3, seed=0)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", parse_dates=["ds"]), expected)

    Path("s.toml").write_text('length = 24\nlabels = true\n[columns]\nload = "around 450, a spike to 650 at step 10"')
    assert cli("generate --model model --scenario s.toml -o out.parquet").status == 0
    row = pd.read_parquet("out.parquet").iloc[9]
    assert (row.load, row.load_event) == (650, "spike") and row.heat > 30

    status, stdout, _ = cli("evaluate model load.csv --windows 20 --report report.html")
    assert status == 0 and "checks" in stdout and "heat" in Path("report.html").read_text()


def test_column_option_marks_a_table_that_has_a_text_column(cli, table):
    table.assign(description="routine").to_csv("notes.csv", index=False)
    assert cli("train notes.csv --column load,heat -o model --steps 1").status == 0
    assert load_generator("model").columns == ["load", "heat"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train load.csv --scratch -o model", "require pairs"),
        ("train load.csv load.csv -o model", "no column named caption"),
    ],
)
def test_invalid_command_names_its_cause(cli, command, message):
    status, _, stderr = cli(command)
    assert status == 1 and message in stderr
