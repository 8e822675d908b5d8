"""The problems on which benchmarks/default_recipe.py scores the default recipe.

They are cut from the folder in LG_COTRAIN_DATA. The recipe was developed on each set's
`aside` rows, which are never trained on. docs/accuracy.md says where `test` rows
also had an influence.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from lg_cotrain import Labeler
from lg_cotrain.data.benchmarks import BENCHMARKS
from lg_cotrain.data.benchmarks import HUMAID_EVENTS as EVENTS

NAMES = {
    "mr": ["negative", "positive"],
    "imdb": ["negative", "positive"],
    "ag_news": ["World", "Sports", "Business", "Sci/Tech"],
    "yahoo_answers": list(BENCHMARKS["yahoo_answers"].task.classes),
}
LANGUAGES = ("german", "spanish", "arabic")
# Rows set aside from train, the most that are trained on, and the most test rows; None is all.
SIZES = {
    "mr": (600, None, 1000),
    "phrasebank": (300, None, None),
    "banking77": (1000, None, None),
    "semeval": (300, None, None),
    "mrpc": (400, 1000, 1000),
    "ag_news": (600, 2000, 1000),
    "yahoo_answers": (600, 3000, 1000),
    "imdb": (200, 1000, 1000),
    **dict.fromkeys(EVENTS, (0, None, None)),
    **dict.fromkeys(LANGUAGES, (300, 1000, 870)),
}
SKEWED_POOL = 1000


def read(name: str, split: str) -> pd.DataFrame:
    folder = "humaid" if name in EVENTS else name
    folder = "tweets_multilingual" if name in LANGUAGES else folder
    table = pd.read_parquet(
        Path(os.environ["LG_COTRAIN_DATA"], folder, f"{split}.parquet")
    )
    for column in {"event", "language"} & set(table):
        table = table[table[column] == name]
    if name in NAMES:
        for column in {"label", "llm_label"} & set(table):
            table[column] = table[column].map(dict(enumerate(NAMES[name])))
    if "text_b" in table:
        table["text"] = list(zip(table["text"], table["text_b"], strict=True))
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


@cache
def parts(name: str) -> dict[str, pd.DataFrame]:
    """The `train`, `aside` and `test` rows, each with `text`, `label` and `llm_label`."""
    n_aside, n_train, n_test = SIZES[name]
    rest, test = read(name, "train"), read(name, "test")
    aside, rest = rest[:n_aside], rest[n_aside:]
    if name == "mr":  # only its train split has the LLM's labels
        test, rest = rest, rest[n_test:]
    if name in EVENTS:
        aside = read(name, "validation")
    found = {"train": rest[:n_train], "aside": aside, "test": test[:n_test]}
    # The same answers for every release that is compared; the folder may supply them.
    if name == "ag_news" and "llm_label" not in rest:
        labeler = Labeler("google/flan-t5-small", NAMES[name], max_text_tokens=512)
        for key, table in found.items():
            answers = labeler.label(table["text"]).set_axis(table.index)
            found[key] = table.join(answers.rename(columns={"label": "llm_label"}))
    return {key: table.reset_index(drop=True) for key, table in found.items()}


@dataclass(frozen=True)
class Case:
    """A data set, its gold rows and its LLM."""

    name: str
    gold: int  # per class; or in all, drawn at random, if there is a ratio
    llm: str = "real"  # or "random", "one class" or "none"
    ratio: int = 0  # of the largest class to the smallest; 0 leaves the set as it is

    def __str__(self) -> str:
        skew = f" {self.ratio}:1" if self.ratio else ""
        return f"{self.name}{skew}, {self.gold} gold, LLM {self.llm}"

    @property
    def classes(self) -> list[str]:
        return sorted(set(parts(self.name)["train"]["label"]))

    @property
    def shares(self) -> pd.Series:
        shares = np.geomspace(self.ratio, 1, len(self.classes))
        return pd.Series(shares / shares.sum(), self.classes)

    def weights(self, labels: pd.Series) -> np.ndarray:
        """Weights that give scored rows the classes' shares among the training rows."""
        if not self.ratio:
            return np.ones(len(labels))
        return labels.map(self.shares / labels.value_counts(normalize=True)).to_numpy()

    def training_rows(self, draw: int) -> pd.DataFrame:
        """The rows to train on; `is_gold` marks those whose label may be used."""
        table, rng = parts(self.name)["train"], np.random.default_rng(draw)
        if self.ratio:
            size = min(SKEWED_POOL, (table["label"].value_counts() / self.shares).min())
            rank = table.groupby("label").cumcount()
            table = table[rank < size * table["label"].map(self.shares)]
            is_gold = np.zeros(len(table), bool)
            while table["label"][is_gold].nunique() < len(self.classes):
                is_gold = rng.permutation(len(table)) < self.gold
        elif self.name in EVENTS:
            is_gold = table[f"labelled_{self.gold}_{draw + 1}"].to_numpy(bool)
        else:
            order = pd.Series(rng.random(len(table))).groupby(table["label"]).rank()
            is_gold = (order <= self.gold).to_numpy()
        table = table.assign(is_gold=is_gold)
        if self.llm == "real":
            return table
        table = table.drop(columns=table.filter(regex="^score_").columns)
        said = rng.choice(self.classes, len(table))
        return table.assign(
            llm_label=said if self.llm == "random" else self.classes[-1]
        )


WITH_LLM = [  # the sets that have a large LLM's recorded labels
    Case("mr", 10),
    Case("phrasebank", 10),
    Case("banking77", 8),
    *(Case(event, 5) for event in EVENTS),
    Case("semeval", 10),
    Case("mrpc", 20),
]
