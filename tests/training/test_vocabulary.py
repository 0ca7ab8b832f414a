import sys

import pytest

from t2sfast.training.vocabulary import main


@pytest.mark.parametrize(
    ("argument", "status", "message"), [("--help", 0, "DIRECTORY"), ("words", 1, "t2sfast[vocabulary]")]
)
def test_command_without_transformers_prints_help_or_names_extra(
    monkeypatch, tmp_path, capsys, argument, status, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SystemExit) as error:
        main([argument])
    assert error.value.code == status and message in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())
