"""SetFit on the splits of nbs/ours/benchmarks.ipynb: python benchmarks/setfit_peer.py OUT.json

Needs the `benchmark` extra. SetFit gets the same encoder and gold labels, and no LLM.
"""

import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from lg_cotrain.data.benchmarks import load_benchmark
from lg_cotrain.data.splits import make_split
from lg_cotrain.experiments.tables import TABLES
from lg_cotrain.hardware import describe, pick_device
from lg_cotrain.metrics import score
from lg_cotrain.networks.network import MINILM


def error(name: str, n_labels: int) -> float:
    split = make_split(
        load_benchmark(name), n_labels, 0, pool_size=2000, test_size=1000
    )
    gold = {
        "text": [row[0] for row in split.labelled.rows],
        "label": split.labelled.labels,
    }
    model = SetFitModel.from_pretrained(MINILM)
    with tempfile.TemporaryDirectory() as folder:
        # Twenty pairs of each kind per label, as in SetFit's paper.
        arguments = TrainingArguments(
            folder, num_iterations=20, save_strategy="no", report_to="none", seed=0
        )
        Trainer(model, arguments, train_dataset=Dataset.from_dict(gold)).train()
    predicted = model.predict([row[0] for row in split.test.rows], as_numpy=True)
    return score(split.test.labels, np.asarray(predicted))["error"]


if __name__ == "__main__":
    errors: dict[str, float] = {}
    record = {
        "hardware": describe(pick_device()),
        "setfit": version("setfit"),
        "error": errors,
    }
    for column in TABLES["ours/benchmarks"]("small").columns:
        errors[column.dataset] = error(column.dataset, column.n_labels)
        Path(sys.argv[1]).write_text(json.dumps(record, indent=2) + "\n")
