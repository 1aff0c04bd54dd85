"""Follows docs/tutorial.md to the letter."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import hpcmm

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_tutorial(cli, tmp_path):
    for name, content in re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(content)
    commands = [shlex.split(block)[1:] for block in blocks("sh")]
    assert [words[0] for words in commands] == ["init", "check", "optimize", "run", "report"]
    for words in commands:
        done = cli(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert tomllib.loads((tmp_path / "scenario.toml").read_text()) == tomllib.loads(*blocks("toml"))
    assert "k_clear" in (tmp_path / "report.html").read_text(encoding="utf-8")

    printed = subprocess.check_output([sys.executable, "-c", blocks("python")[-1]], cwd=tmp_path, text=True)
    expected = hpcmm.evaluate(tmp_path / "scenario.toml").log_likelihood[0]
    assert float(printed.splitlines()[-1].split()[1]) == pytest.approx(expected)
