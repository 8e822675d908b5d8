"""The command line as a process: what it imports, and how it ends."""

import json
import os
import subprocess
import sys

import pytest

from lg_cotrain.cli import main

MAIN = "from lg_cotrain.cli import main; main()"
LIST_IMPORTS = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("subject,text,label\nFee,Café,a\nLate,,b\nHi,Hello,\n", "utf-8")
    return path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-c", LIST_IMPORTS + MAIN, "--help"]
    words = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"demo", "inspect", "label", "train", "predict", "export"} <= set(words)
    assert not {"torch", "transformers", "pandas", "numpy", "sklearn"} & set(words)


def test_inspect_prints_counts_or_rows(table, capsys):
    def printed(*options):
        with pytest.raises(SystemExit, match="0"):
            main(["inspect", str(table), *options])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    counts = {"rows": 2, "labelled": 1, "unlabelled": 1, "skipped": 1}
    assert printed() == [counts | {"classes": {"a": 1}}]
    assert printed("--rows")[1] == {"text": "Hello", "label": None}
    pairs = printed("--rows", "--text", "subject", "--text", "text")
    assert pairs[1] == {"text": ["Late", ""], "label": "b"}


def test_an_ascii_console_and_a_closed_pipe_end_quietly(table):
    table.write_text("text\n" + "Café\n" * 20_000, "utf-8")
    with subprocess.Popen(
        [sys.executable, "-c", MAIN, "inspect", table, "--rows"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    ) as process:
        assert json.loads(process.stdout.readline())["text"] == "Café"
        process.stdout.close()
        (said,) = process.stderr.read().decode().splitlines()
    assert said.startswith("tickets.csv")


@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (OSError(28, "No space left"), 1, "No space left"),
    ],
)
def test_ctrl_c_and_a_full_disk_are_not_crashes(
    monkeypatch, capsys, trouble, status, message
):
    def fail(*_):
        raise trouble

    monkeypatch.setattr("lg_cotrain.data.corpus.read_corpus", fail)
    with pytest.raises(SystemExit) as ending:
        main(["inspect", "a.csv"])
    assert ending.value.code == status
    assert message in capsys.readouterr().err
