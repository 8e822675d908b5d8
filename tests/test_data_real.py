"""Loading and splitting real data, where a data folder holds it."""

import numpy as np
import pytest

from lg_cotrain.data.benchmarks import (
    BENCHMARKS,
    HUMAID_EVENTS,
    data_folder,
    load_benchmark,
    load_humaid,
    read_usb,
)
from lg_cotrain.data.splits import make_split


def needed(relative):
    folder = data_folder()
    if folder is None or not (folder / relative).exists():
        pytest.skip(f"LG_COTRAIN_DATA does not hold {relative}")
    return folder / relative


def assert_disjoint(split):
    parts = [
        {tuple(" ".join(text.lower().split()) for text in row) for row in part.rows}
        for part in (split.labelled, split.pool, split.dev, split.test)
    ]
    assert len(set().union(*parts)) == sum(map(len, parts))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_both_budgets_share_one_pool_dev_and_test(name):
    spec = BENCHMARKS[name]
    needed(f"{spec.folder or name}/train.parquet")
    benchmark = load_benchmark(name)
    sizes = {"pool_size": 2000, "dev_size": 500, "test_size": 1000}
    if name == "codah":  # 2,200 training rows in all
        sizes |= {"pool_size": 900, "dev_size": 200}
    few, many = (
        make_split(benchmark, budget, seed, **sizes)
        for seed, budget in enumerate(spec.budgets)
    )
    for split, budget in zip((few, many), spec.budgets, strict=True):
        assert set(np.bincount(split.labelled.labels)) == {budget / spec.task.n_classes}
        assert len(split.pool) == sizes["pool_size"]
        assert np.ptp(np.bincount(split.pool.labels)) <= 1
        assert_disjoint(split)
    for part in ("pool", "dev", "test"):
        assert getattr(few, part).rows == getattr(many, part).rows


def test_mr_keeps_its_paraphrases_and_llm_labels_with_their_rows():
    needed("mr")
    pool = make_split(load_benchmark("mr"), 20, 0, pool_size=500).pool
    assert np.mean(pool.llm_labels == pool.labels) > 0.85
    shared = [
        len(set(text.split()) & set(paraphrase.lower().split())) / len(text.split())
        for (text,), [(paraphrase,)] in zip(pool.rows, pool.paraphrases, strict=True)
    ]
    assert 0.4 < np.mean(shared) < 1


@pytest.mark.parametrize("event", HUMAID_EVENTS)
def test_humaid_has_its_published_subset_and_llm_labels(event):
    needed("humaid")
    split = load_humaid(event, per_class=5, subset=2)
    assert np.bincount(split.labelled.labels).tolist() == [5] * split.task.n_classes
    assert_disjoint(split)
    for part in (split.labelled, split.pool, split.dev, split.test):
        assert np.mean(part.llm_labels == part.labels) > 0.5


def test_usb_imdb_labels_follow_the_sentiment():
    table = read_usb(needed("usb_format/aclImdb/dev.json"), "imdb")
    scathing = table["text"].str.contains("worst|awful|waste", case=False)
    assert table["label"][scathing].mean() < 0.5 < table["label"][~scathing].mean()
