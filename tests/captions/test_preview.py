import pytest

from t2sfast.captions import preview


def test_bundled_phrase_files_have_no_errors():
    assert preview.find_phrase_errors() == []


def test_phrase_errors_report_their_locations(tmp_path, monkeypatch):
    (tmp_path / "rules.txt").write_text("<caption>\nup :: rises\nup :: <absent>\nsideways :: drifts\nup :: {count}\n")
    monkeypatch.setattr(preview, "PHRASES_DIRECTORY", tmp_path)
    undefined_rule, unknown_item, unfilled_slot = preview.find_phrase_errors()
    assert undefined_rule == "rules.txt:3: undefined rules ['absent']"
    assert unknown_item.startswith("rules.txt:4:") and "unknown spec item 'sideways'" in unknown_item
    assert unfilled_slot.startswith("rules.txt:5: KeyError('count')")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("caption --file other", "--file other has no line of the rule 'caption'; it is in rules.txt"),
        ("absent", "no phrase file defines the rule 'absent'"),
        ("--count 0 --plot sheet.png", "--plot requires a sample"),
    ],
)
def test_empty_selection_is_a_usage_error(tmp_path, monkeypatch, capsys, arguments, expected_message):
    (tmp_path / "rules.txt").write_text("<caption>\nup :: rises\n")
    monkeypatch.setattr(preview, "PHRASES_DIRECTORY", tmp_path)
    monkeypatch.setattr("sys.argv", ["preview", *arguments.split()])
    with pytest.raises(SystemExit):
        preview.main()
    assert expected_message in capsys.readouterr().err
