import t2sfast


def test_output_matches_library(cli, history):
    stdout = cli("describe load.csv --column LOAD --words 20 --seed 4").stdout
    assert stdout == t2sfast.describe(history, words=20, seed=4) + "\n"
