"""Labelling with a local LLM, our way and the plain way. No cache is used."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForSeq2SeqLM

from lg_cotrain.data.benchmarks import load_benchmark
from lg_cotrain.data.splits import make_split
from lg_cotrain.data.tasks import Row
from lg_cotrain.hardware import fast_dtype, pretrained
from lg_cotrain.llm.local import LocalModel
from lg_cotrain.llm.prompts import Job, benchmark_prompt

SEQ2SEQ, CAUSAL = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = "google/flan-t5-base"


def batched(llm: LocalModel, rows: list[Row]) -> np.ndarray:
    return np.array([np.argmax(r.scores or 0) for _, r in sorted(llm.ask(rows))])


@cache
def stock(name: str, device: torch.device) -> Any:
    model = pretrained(AutoModelForSeq2SeqLM, name, dtype=fast_dtype(device))
    return model.to(device)


def one_by_one(llm: LocalModel, rows: list[Row]) -> None:
    """One `generate` call per row, in our precision. It stops at the answer's end."""
    for prompt in llm.render(rows):
        encoded = llm.dialect.tokenizer(prompt, return_tensors="pt").to(llm.device)
        stock(llm.name, llm.device).generate(**encoded, max_new_tokens=10)


def measure(
    how: Callable[[LocalModel, list[Row]], Any],
    model: str,
    name: str,
    rows: int,
    shots: int = 0,
    share_prefix: bool = True,
    int8: bool = False,
) -> dict[str, float]:
    split = make_split(load_benchmark(name), 8, 0, pool_size=rows, test_size=1)
    examples = tuple(
        zip(split.labelled.rows, split.labelled.labels.tolist(), strict=True)
    )
    job = Job(benchmark_prompt(name), examples[:shots], "score", 256)
    llm = LocalModel(model, job, share_prefix=share_prefix, int8=int8)
    how(llm, split.pool.rows[:1])  # loading the model is not timed
    began = time.perf_counter()
    replies = how(llm, split.pool.rows)
    result = {"rows": rows, "per_second": rows / (time.perf_counter() - began)}
    if int8:
        exact = batched(LocalModel(model, job), split.pool.rows)
        result["same_labels"] = float(np.mean(replies == exact))
        result["accuracy"] = float(np.mean(replies == split.pool.labels))
        result["float32_accuracy"] = float(np.mean(exact == split.pool.labels))
    elif how is batched and not shots:
        with FlopCounterMode(display=False) as counter:
            how(llm, split.pool.rows)
        each = counter.get_total_flops() / rows
        result["gflops"] = each * result["per_second"] / 1e9
    return result


JOBS = {
    f"{name}{', base' * (model == BASE)}, {who}": partial(
        measure, how, model, name, rows // part, int8=who == "int8"
    )
    for model, name, rows in (
        (SEQ2SEQ, "ag_news", 300),
        (SEQ2SEQ, "imdb", 100),
        (BASE, "ag_news", 120),
    )
    for who, how, part in (
        ("generate per row", one_by_one, 3),
        ("ours", batched, 1),
        ("int8", batched, 1),
    )
} | {
    "8 shots, no prefix reuse": partial(
        measure, batched, CAUSAL, "ag_news", 12, 8, False
    ),
    "8 shots, ours": partial(measure, batched, CAUSAL, "ag_news", 48, 8),
}
