"""SetFit on the rows of nbs/ours/benchmarks.ipynb: python benchmarks/setfit_peer.py --help

Needs the `benchmark` extra. SetFit gets what every method gets at `slim` scale: its rows,
its token limit, the top third of MiniLM, and 2.5 times its own learning rate. It uses
neither the LLM nor the pool.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from lg_cotrain.data.splits import Split
from lg_cotrain.experiments.materials import source_of
from lg_cotrain.experiments.scales import SLIM_TOKENS, get_scale
from lg_cotrain.experiments.tables import TABLES
from lg_cotrain.hardware import describe, pick_device
from lg_cotrain.metrics import score
from lg_cotrain.networks.frozen_layers import freeze_layers, frozen_depth
from lg_cotrain.networks.network import MINILM

PAIRS_PER_LABEL, BATCH = 40, 16  # as in SetFit's paper


def fit_and_score(split: Split, steps: int) -> float:
    """The error on the test rows."""
    gold = split.labelled
    model = SetFitModel.from_pretrained(MINILM)
    model.model_body.max_seq_length = SLIM_TOKENS
    encoder, slim = model.model_body[0].auto_model, get_scale("slim")
    share = slim.method("supervised").architecture.trained_share
    freeze_layers(encoder, frozen_depth(encoder.config, share))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            batch_size=BATCH,
            num_iterations=PAIRS_PER_LABEL // 2,
            max_steps=steps,
            body_learning_rate=2.5 * 2e-5,
            max_length=SLIM_TOKENS,
            save_strategy="no",
            report_to="none",
            seed=0,
        )
        data = {"text": [row[0] for row in gold.rows], "label": gold.labels}
        Trainer(model, arguments, train_dataset=Dataset.from_dict(data)).train()
    predicted = model.predict([row[0] for row in split.test.rows], as_numpy=True)
    return score(split.test.labels, np.asarray(predicted))["error"]


def main(
    out: Annotated[Path, typer.Argument(help="The record; what it holds is kept.")],
    max_steps: Annotated[int, typer.Option(help="Per data set.")] = 50,
) -> None:
    """Data comes from the hub, or from the folder in LG_COTRAIN_DATA."""
    table = TABLES["ours/benchmarks"]("slim")
    results = json.loads(out.read_text()) if out.exists() else {}
    for column in table.columns:
        split = source_of(table.cell(table.lines[0], column)[0]).split
        wanted = PAIRS_PER_LABEL * column.n_labels // BATCH
        steps = min(wanted, max_steps)
        facts = {"fingerprint": split.fingerprint(), "steps": steps, "of": wanted}
        if facts.items() <= results.get(column.dataset, {}).items():
            continue
        results[column.dataset] = facts | {
            "error": fit_and_score(split, steps),
            "setfit": version("setfit"),
            "hardware": describe(pick_device()),
        }
        out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    typer.run(main)
