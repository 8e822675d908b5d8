"""The command line on AG News: python benchmarks/end_to_end.py OUT.json

Trains on 40 labels and a pool of 2,000 with flan-t5-small, no dev set and an empty label
cache, then exports the model, then runs the demo. Data comes from the hub, or from the
folder in LG_COTRAIN_DATA.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from transformers import pipeline

from lg_cotrain.data.benchmarks import load_benchmark
from lg_cotrain.data.splits import make_split
from lg_cotrain.hardware import describe, pick_device
from lg_cotrain.io.writing import write_table
from lg_cotrain.metrics import weight_auroc

LLM = "google/flan-t5-small"


def main(out: Path, folder: Path) -> None:
    split = make_split(load_benchmark("ag_news"), 40, 0, pool_size=2000, test_size=1000)
    names = np.array(split.task.classes, dtype=object)
    gold, pool, test = (
        [
            [row[0], name]
            for row, name in zip(part.rows, names[part.labels], strict=True)
        ]
        for part in (split.labelled, split.pool, split.test)
    )
    write_table(
        folder / "train.csv", ["text", "label"], gold + [[t, None] for t, _ in pool]
    )
    write_table(folder / "test.csv", ["text", "label"], test)

    def run(arguments: str) -> int:
        """Run a command, and return its seconds."""
        command = [
            str(Path(sys.executable).with_name("lg-cotrain")),
            *arguments.split(),
        ]
        cache = {"LG_COTRAIN_CACHE": str(folder / "cache")}
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | cache, check=True)
        return round(time.perf_counter() - began)

    seconds = run(f"train train.csv --test test.csv --llm {LLM} --out model")
    run("export model --out exported")

    rows = pd.read_csv(folder / "model" / "training_rows.csv")[len(gold) :]
    classify = pipeline(
        "text-classification", str(folder / "exported"), truncation=True
    )
    answers = [answer["label"] for answer in classify([text for text, _ in test])]
    record = {
        "hardware": describe(pick_device()),
        "train_seconds": seconds,
        "weight_auroc": weight_auroc(
            rows["weight"], rows["llm_label"] == names[split.pool.labels]
        ),
        "exported_accuracy": float(np.mean(names[split.test.labels] == answers)),
        "exported_labels": sorted(set(answers)),
        "metrics": json.loads((folder / "model" / "metrics.json").read_text()),
        "demo_seconds": run("demo --out demo"),
        "demo_metrics": json.loads((folder / "demo" / "metrics.json").read_text()),
    }
    out.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
