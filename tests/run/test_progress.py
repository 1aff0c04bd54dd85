import sys

from hpcmm.run.progress import StatusLine


def test_a_log_gets_the_first_line_of_each_phase(capsys):
    with StatusLine() as line:
        assert [line.show(phase, "text") for phase in ("one", "one", "two")] == [True, False, True]
    with StatusLine(wanted=False) as line:
        line.show("three", "text")
    assert [text.split()[0] for text in capsys.readouterr().err.splitlines()] == ["one", "two"]


def test_a_terminal_gets_one_live_line_of_plain_text(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with StatusLine() as line:
        line.show("one", "[/red]")
        line.show("two", "text")
    shown = capsys.readouterr().err
    assert "[/red]" in shown and "\x1b[" in shown and shown.count("\n") == 1
