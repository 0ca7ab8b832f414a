import sys

from t2sfast.utils.progress import create_progress_bar


def test_redirected_progress_is_one_plain_line_per_interval(monkeypatch, capsys):
    seconds = 0
    monkeypatch.setattr("tqdm.std.time", lambda: seconds)
    with create_progress_bar(total=1, leave=False, delay=1), create_progress_bar(total=100) as progress_bar:
        while seconds < 100:
            seconds += 1
            progress_bar.update()
    output = capsys.readouterr().err
    assert [line.split("%")[0] for line in output.splitlines()] == ["0", "30", "60", "90", "100"]
    assert all(line.isascii() and line.isprintable() for line in output.split("\n"))


def test_terminal_progress_is_redrawn_in_place(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    create_progress_bar(total=1).close()
    assert capsys.readouterr().err.startswith("\r")
