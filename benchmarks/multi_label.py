"""Several labels per text, beside other classifiers: python benchmarks/multi_label.py --help

Each run adds a line to the record, and a run that has one is skipped. With no --candidate,
this prints the record. The methods were developed on the `aside` rows, which are never
trained on.
"""

import re
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from recipe_cases import read
from record import Record
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import MultiLabelBinarizer

from lg_cotrain import TextClassifier

RECORD, E5 = Record("multi_label"), "intfloat/e5-small-v2"
CASES = [("goemotions", 200), ("goemotions", 1000), ("banking77 joined", 500)]
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "without LLM": {},
    "random LLM": {},
    "supervised": {"method": "supervised"},
    "distil": {"method": "distil"},
}


def joined(queries: pd.DataFrame) -> pd.DataFrame:
    """Texts of one to three queries, each query used once."""
    sizes = np.random.default_rng(0).integers(1, 4, len(queries))
    groups = queries.groupby(np.repeat(np.arange(len(sizes)), sizes)[: len(queries)])
    return groups.agg({"text": " ".join, "label": lambda each: sorted(set(each))})


@cache
def parts(name: str) -> dict[str, pd.DataFrame]:
    """The `train`, `aside` and `test` rows, whose labels are lists."""
    train, test = (read(name.split()[0], split) for split in ("train", "test"))
    if name == "banking77 joined":
        train, test = joined(train)[:3000], joined(test)
    else:
        for table in (train, test):
            for column in ("label", "llm_label"):
                table[column] = [
                    cell.split("|") if isinstance(cell, str) and cell else None
                    for cell in table[column]
                ]
    return {"aside": train[:1000], "train": train[1000:], "test": test}


def indicators(name: str, labels: Any) -> np.ndarray:
    coder = MultiLabelBinarizer().fit(parts(name)["train"]["label"])
    return np.asarray(coder.transform([each or [] for each in labels]))


def gold_rows(name: str, size: int, draw: int) -> np.ndarray:
    return np.random.default_rng(draw).permutation(len(parts(name)["train"])) < size


def tuned(out_of_fold: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The top class, and those over the threshold with the best micro-F1 out of fold."""

    def decided(p: np.ndarray, threshold: float) -> np.ndarray:
        return (p >= threshold) | (p == p.max(1, keepdims=True))

    def merit(threshold: float) -> float:
        return f1_score(truth, decided(out_of_fold, threshold), average="micro")

    return decided(scores, max(np.linspace(0.02, 0.9, 45), key=merit))


def tf_idf(gold: list[str], truth: np.ndarray, texts: list[str]) -> np.ndarray:
    """One against the rest, on words, word pairs and character n-grams."""
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    x, folds = terms.fit_transform(gold), KFold(5, shuffle=True, random_state=0)
    model = OneVsRestClassifier(
        LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
    )
    out_of_fold = cross_val_predict(model, x, truth, cv=folds, method="predict_proba")
    scores = model.fit(x, truth).predict_proba(terms.transform(texts))
    return tuned(out_of_fold, truth, scores)


def setfit(gold: list[str], truth: np.ndarray, texts: list[str]) -> np.ndarray:
    """SetFit's probabilities, with our encoder and the whole schedule of its paper."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(E5, multi_target_strategy="one-vs-rest")
    data = {"text": ["query: " + t for t in gold], "label": truth.tolist()}
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            batch_size=16,
            num_iterations=20,
            save_strategy="no",
            report_to="none",
        )
        Trainer(model, arguments, train_dataset=Dataset.from_dict(data)).train()
    return np.asarray(
        model.predict_proba(["query: " + t for t in texts], as_numpy=True)
    )


def ours(name: str, is_gold: np.ndarray, candidate: str, draw: int) -> TextClassifier:
    table, said = parts(name)["train"], None
    if "llm_label" in table and candidate in ("default", "distil", "random LLM"):
        shuffled = table["llm_label"].sample(frac=1, random_state=draw)
        said = list(shuffled if candidate == "random LLM" else table["llm_label"])
    model = TextClassifier(
        llm=None,
        seed=draw,
        classes=sorted(set(table["label"].explode())),
        progress=False,
        effort="standard",
        multi_label=True,
        **SETTINGS[candidate],
    )
    labels = [
        k if yes else None for k, yes in zip(table["label"], is_gold, strict=True)
    ]
    return model.fit(list(table["text"]), labels, said)


def f1(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {
        f"{average}_f1": round(float(f1_score(truth, predicted, average=average)), 4)
        for average in ("micro", "macro")
    }


def run(
    name: str, size: int, candidate: str, draw: int, save: Path | None
) -> dict[str, Any]:
    is_gold, test = gold_rows(name, size, draw), parts(name)["test"]
    gold, texts = parts(name)["train"][is_gold], list(test["text"])
    given = list(gold["text"]), indicators(name, gold["label"]), texts
    truth, facts, began = indicators(name, test["label"]), {}, time.perf_counter()
    if candidate == "LLM":
        predicted = indicators(name, test["llm_label"])
    elif candidate == "TF-IDF":
        predicted = tf_idf(*given)
    elif candidate == "SetFit":
        # Its head leaves most rows without a class, so it also gets its top class. The best
        # threshold for the test rows themselves is recorded too, as a ceiling.
        scores = setfit(*given)
        predicted = (scores >= 0.5) | (scores == scores.max(1, keepdims=True))
        facts["as_shipped"] = f1(truth, scores >= 0.5)
        facts["ceiling"] = f1(truth, tuned(scores, truth, scores))
    else:
        model = ours(name, is_gold, candidate, draw)
        facts = {
            "fit_seconds": round(time.perf_counter() - began),
            "notes": model.notes_,
        }
        predicted = model.predict(texts)
        if save:
            model.save(save / f"{name} {size} {candidate}", overwrite=True)
    return f1(truth, predicted) | {"test_rows": len(test)} | facts


def show() -> None:
    """Print mean micro- and macro-F1 in %, with the number of draws."""
    groups = RECORD.frame().groupby(["data", "gold", "candidate"])
    cells = groups.apply(
        lambda g: (
            f"{100 * g.micro_f1.mean():.1f} / {100 * g.macro_f1.mean():.1f} ({len(g)})"
        )
    )
    print(cells.unstack([0, 1]).fillna("").to_markdown())


def main(
    candidate: Annotated[
        list[str] | None,
        typer.Option(help=f"LLM, TF-IDF, SetFit, {', '.join(SETTINGS)}"),
    ] = None,
    cases: Annotated[str, typer.Option(help="A regular expression.")] = "",
    draws: Annotated[str, typer.Option(help="Of the gold rows.")] = "0,1,2",
    save: Annotated[Path | None, typer.Option(help="A folder for the models.")] = None,
) -> None:
    """Data comes from the folder in LG_COTRAIN_DATA."""
    if not candidate:
        return show()
    warnings.simplefilter("ignore")
    for draw in map(int, draws.split(",")):
        for name, size in CASES:
            for each in candidate if re.search(cases, f"{name} {size}") else []:
                key = {"data": name, "gold": size, "candidate": each, "draw": draw}
                RECORD.add(partial(run, name, size, each, draw, save), **key)


if __name__ == "__main__":
    typer.run(main)
