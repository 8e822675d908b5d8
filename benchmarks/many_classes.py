"""Many classes and a weak LLM: python benchmarks/many_classes.py OUT.json

No benchmark here has 50 classes, so this joins several: Yahoo's topics, AG News's, and
each HumAID event's kinds of tweet. It needs a data folder in LG_COTRAIN_DATA.
"""

import json
from pathlib import Path

import numpy as np
import typer

from lg_cotrain import Labeler, TextClassifier
from lg_cotrain.data.benchmarks import HUMAID_EVENTS, load_benchmark, load_humaid
from lg_cotrain.data.splits import Benchmark, make_split, rank_in_class
from lg_cotrain.data.tasks import Examples, Task
from lg_cotrain.hardware import describe, pick_device

LLM, PER_CLASS, POOL = "google/flan-t5-small", 3, 400
PLACES = dict(
    zip(
        ("yahoo_answers", "ag_news", *HUMAID_EVENTS),
        ("question", "news", "Canada", "Idai", "Florence", "Maria", "Kaikoura"),
        strict=True,
    )
)
CONTEST = {
    "labelled only, frozen": ("supervised", True),
    "labelled only, fine-tuned": ("supervised", False),
    "distil, frozen": ("distil", True),
    "default": ("lg_cotrain", False),
}


def joined() -> Benchmark:
    """Every class with 25 training rows or more, and 10 test rows of each at most."""
    sources = {name: load_benchmark(name) for name in ("yahoo_answers", "ag_news")}
    for event in HUMAID_EVENTS:
        split = load_humaid(event, 5, 1)
        sources[event] = Benchmark(event, split.task, split.pool, split.test)
    classes: list[str] = []
    parts: list[list[tuple[str, int]]] = [[], []]
    for name, source in sources.items():
        for k in np.flatnonzero(np.bincount(source.train.labels) >= 25):
            for part, some, most in zip(
                parts, (source.train, source.test), (25, 10), strict=True
            ):
                at = np.flatnonzero(
                    (some.labels == k) & (rank_in_class(some.labels) < most)
                )
                part += [
                    (" ".join(some.rows[i][0].split()[:40]), len(classes)) for i in at
                ]
            words = [PLACES[name], source.task.classes[k].replace("_", " ").split()[0]]
            classes.append(" ".join(words))
    train, test = (
        Examples([(t,) for t, _ in p], np.array([k for _, k in p])) for p in parts
    )
    return Benchmark("joined", Task("single", tuple(classes)), train, test)


def main(out: Path) -> None:
    benchmark, runs = joined(), []
    names = np.array(benchmark.task.classes, dtype=object)
    for seed in range(3):
        split = make_split(benchmark, PER_CLASS * len(names), seed, POOL)
        texts = split.labelled.rows + split.pool.rows
        labels = [*names[split.labelled.labels], *[None] * len(split.pool)]
        said = Labeler(LLM, names, progress=False).label(texts)
        right = said["label"][len(split.labelled) :] == names[split.pool.labels]
        run = {"seed": seed, "the LLM, on the pool": float(right.mean())}
        for title, (method, frozen) in CONTEST.items():
            classifier = TextClassifier(
                method, seed=seed, frozen=frozen, progress=False
            )
            classifier.fit(texts, labels, llm_labels=said)
            run[title] = classifier.score(split.test.rows, names[split.test.labels])
        runs.append(run | {"notes of the default": classifier.notes_})
        print(runs[-1], flush=True)
    record = {"hardware": describe(pick_device()), "llm": LLM, "per_class": PER_CLASS}
    sizes = {"classes": len(names), "pool": POOL, "test": len(split.test)}
    out.write_text(json.dumps(record | sizes | {"accuracy": runs}, indent=2) + "\n")


if __name__ == "__main__":
    typer.run(main)
