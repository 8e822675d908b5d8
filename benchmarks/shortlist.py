"""A local LLM with nearest shots and a shortlist: python benchmarks/shortlist.py [MODEL ...]

It labels 200 Banking77 rows set aside from train, given 8 gold rows a class.
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
from recipe_cases import Case, parts
from record import Record

from lg_cotrain import Labeler
from lg_cotrain.hardware import load_tokenizer
from lg_cotrain.retrieval import Nearest, retriever_for

SETTINGS = [
    (0, 5),
    (4, 5),
    (0, 0),
    (4, 0),
]  # nearest shots, and classes on the shortlist
CASE = Case("banking77", 8)


def measure(llm: str, nearest: int, shortlist: int) -> dict[str, Any]:
    gold, rows = CASE.training_rows(0).query("is_gold"), parts(CASE.name)["aside"][:200]
    given = [(text,) for text in gold["text"]], gold["label"]
    retriever = retriever_for(llm, *given, CASE.classes, nearest, shortlist)
    labeler = Labeler(
        llm, CASE.classes, cache=False, progress=False, retriever=retriever
    )
    began = time.process_time()
    said = labeler.label(rows["text"])["label"]
    seconds, ids = (
        time.process_time() - began,
        load_tokenizer(llm)(labeler.prompts(rows["text"])),
    )
    best = [offered[0] for _, offered in Nearest(*given, 0, 2)(rows["text"])]
    return {
        "accuracy": float(np.mean(said == rows["label"])),
        "tokens_per_row": round(np.mean(list(map(len, ids["input_ids"])))),
        "cpu_seconds": round(seconds),
        "nearest_row_alone": float(np.mean(best == rows["label"])),
    }


if __name__ == "__main__":
    record = Record("shortlist")
    for llm in sys.argv[1:]:
        for nearest, shortlist in SETTINGS:
            key = {"llm": llm, "nearest": nearest, "shortlist": shortlist}
            record.add(partial(measure, **key), **key)
    print(record.frame().to_string())
