"""The time of every command and Python entry point: python benchmarks/commands.py --help

The texts are Yelp reviews, on which nothing was tuned: whole, or their first fifteen words.
A command has a process of its own, so its time includes start-up. The Python calls share
one process, in which the libraries are imported already. No LLM label is cached.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from recipe_cases import read
from record import Record

from lg_cotrain import Labeler, TextClassifier, compare, suggest
from lg_cotrain.data.corpus import read_corpus
from lg_cotrain.workflows.models import open_model

RECORD, LLM = Record("commands"), "google/flan-t5-small"
PROGRAM, CLASSES = (
    Path(sys.executable).with_name("lg-cotrain"),
    ["negative", "positive"],
)
COMMANDS = {
    "inspect": "inspect train.csv",
    "label": f"label train.csv --llm {LLM} --out labelled.csv",
    "suggest": "suggest train.csv -n 10 --out sheet.csv",
    "train": "train labelled.csv --llm-label llm_label --out model",
    "evaluate": "evaluate model test.csv",
    "predict": "predict model test.csv --out predicted.csv",
    "export --int8": "export model --out small --int8",
    "predict, int8": "predict small test.csv --out quick.csv",
}


def write_files(rows: int, length: str) -> None:
    """train.csv, with 16 labels, and test.csv."""
    table = read("yelp_review", "train").query("label != 2")[: 2 * rows]
    table["label"] = [CLASSES[stars > 2] for stars in table["label"]]
    if length == "short":
        table["text"] = table["text"].str.split().str[:15].str.join(" ")
    train, test = table[["text", "label"]][:rows], table[["text", "label"]][rows:]
    is_gold = train.groupby("label").cumcount() < 8
    train.assign(label=train["label"].where(is_gold)).to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)


def command(line: str) -> dict[str, float]:
    began = time.perf_counter()
    subprocess.run([PROGRAM, *shlex.split(line)], capture_output=True, check=True)
    return {"seconds": round(time.perf_counter() - began, 2)}


def served(texts: list[str], port: int = 8731) -> dict[str, float]:
    """From starting the server to the last answer, in requests of 40 texts."""
    began, url = time.perf_counter(), f"http://127.0.0.1:{port}"
    line = [PROGRAM, "serve", "small", "--port", str(port)]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                break
            time.sleep(0.02)
        for start in range(0, len(texts), 40):
            body = json.dumps({"texts": texts[start : start + 40]}).encode()
            headers = {"content-type": "application/json"}
            urllib.request.urlopen(
                urllib.request.Request(f"{url}/predict", body, headers)
            ).close()
        seconds = time.perf_counter() - began
        server.terminate()
    return {"seconds": round(seconds, 2)}


def timed(call: Callable[[], Any]) -> dict[str, float]:
    began = time.perf_counter()
    call()
    return {"seconds": round(time.perf_counter() - began, 2)}


def jobs() -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
    """Each uses the files that those before it have left."""
    yield from ((name, partial(command, line)) for name, line in COMMANDS.items())
    test, said = list(pd.read_csv("test.csv")["text"]), pd.read_csv("labelled.csv")
    yield "serve, int8", partial(served, test)
    texts, labels = said["text"], said["label"]
    model = TextClassifier(progress=False)
    calls = {
        "read_corpus": lambda: read_corpus("train.csv"),
        "Labeler.label": lambda: Labeler(
            LLM, CLASSES, cache=False, progress=False
        ).label(texts),
        "suggest()": lambda: suggest(texts, 10, labels),
        "fit": lambda: model.fit(texts, labels, said["llm_label"]),
        "predict()": lambda: model.predict(test),
        "save and load": lambda: (model.save("saved"), TextClassifier.load("saved")),
        "export(int8=True)": lambda: model.export(
            "exported", int8=True, texts=test[:8]
        ),
        "open_model, predict": lambda: open_model("saved").predict(test),
        "compare": lambda: compare(["supervised", "fixmatch"], "test.csv", 3, seeds=2),
    }
    yield from ((name, partial(timed, call)) for name, call in calls.items())


def main(
    rows: Annotated[list[int] | None, typer.Option(help="Such as 40 and 400.")] = None,
) -> None:
    """With no --rows, print the record. Data comes from the folder in LG_COTRAIN_DATA."""
    warnings.simplefilter("ignore")
    for size in rows or []:
        for length in ("short", "long"):
            key = {"rows": size, "length": length}
            if any(key.items() <= line.items() for line in RECORD.lines()):
                continue
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                os.environ["LG_COTRAIN_CACHE"] = f"{folder}/cache"
                write_files(size, length)
                for name, job in jobs():
                    RECORD.add(job, job=name, **key)
    table = RECORD.frame().pivot_table("seconds", "job", ["length", "rows"], sort=False)
    print(table.round(1).to_markdown())


if __name__ == "__main__":
    typer.run(main)
