"""Real LLMs on three dozen model-written tickets of one or two classes each.

python benchmarks/multi_label_llms.py     # the server is `transformers serve`, on 127.0.0.1

The server needs transformers[serving] and accelerate.
"""

import runpy
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from record import Record

from lg_cotrain import Labeler
from lg_cotrain.data.label_sets import names_of
from lg_cotrain.metrics import score
from lg_cotrain.testing import joined_tickets

RECORD = Record("multi_label_llms")
LOCAL, SERVED = "google/flan-t5-base", "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK, TRAIN, TEST = joined_tickets()


def labelled(llm: Any, shots: int = 0) -> dict[str, Any]:
    test, shown = TEST.take(range(36)), TRAIN.take(range(shots))
    labeler = Labeler(
        llm,
        TASK.classes,
        shots=list(zip(shown.rows, names_of(shown.labels, TASK.classes), strict=True)),
        cache=False,
        multi_label=True,
    )
    table = labeler.label(test.rows)
    scores = score(test.labels, labeler.to_arrays(table)[0])
    return {
        "micro_f1": round(scores["micro_f1"], 4),
        "asked": table.attrs["asked"],
        "status": table["status"].value_counts().to_dict(),
        "labels": table["label"].value_counts().to_dict(),
    }


def served() -> dict[str, Any]:
    script = Path(__file__).parents[1] / "scripts" / "check_server.py"
    serving = runpy.run_path(str(script))["serving"]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("transformers", SERVED, Path(folder)) as llm,
    ):
        return labelled(llm, shots=3)


if __name__ == "__main__":
    RECORD.add(partial(labelled, LOCAL), llm=LOCAL, how="on this machine")
    RECORD.add(served, llm=SERVED, how="served, with three shots")
    print(RECORD.frame().to_markdown())
