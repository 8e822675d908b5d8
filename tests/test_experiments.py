"""The grid across processes, and the committed results."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from lg_cotrain.data.benchmarks import data_folder
from lg_cotrain.experiments.executors import Local
from lg_cotrain.experiments.front_page import front_page
from lg_cotrain.experiments.grid import make_plan, run_grid
from lg_cotrain.experiments.materials import source_of, training_data
from lg_cotrain.experiments.runs import Run
from lg_cotrain.experiments.store import read_records
from lg_cotrain.methods.base import Method
from lg_cotrain.methods.supervised import Distil

PAPER_TABLES = Path(__file__).parents[1] / "paper_tables"
RUN = Run(
    "tickets",
    8,
    0,
    Distil().on(frozen=True),
    "oracle",
    pool_size=20,
    dev_size=8,
    test_size=12,
)


def test_workers_match_one_process_and_outlive_a_crash(tmp_path):
    @dataclass(frozen=True)
    class Crashing(Method):
        def fit(self, data, trainer):
            os._exit(1)

    crash, runs = (
        replace(RUN, method=Crashing()),
        [RUN, replace(RUN, seed=1), replace(RUN, seed=2)],
    )
    failures = run_grid(
        [crash, *runs], tmp_path / "two", executor=Local(2), progress=False
    )
    assert list(failures) == [crash] and "worker failed" in failures[crash]
    assert not run_grid(runs, tmp_path / "one", progress=False)
    for run in runs:
        alone, shared = (
            read_records(tmp_path / name)[run.name] for name in ("one", "two")
        )
        assert (alone["cost"]["sharing"], shared["cost"]["sharing"]) == (1, 2)
        assert alone["data"] == shared["data"]
        assert alone["metrics"] == pytest.approx(shared["metrics"], abs=1e-5)


def test_one_changed_label_makes_a_record_stale(tmp_path):
    data, records = tmp_path / "data", tmp_path / "records"
    (data / "imdb").mkdir(parents=True)
    for part in ("train", "test"):
        table = pd.DataFrame(
            {"text": [f"{part} {n}" for n in range(20)], "label": [0, 1] * 10}
        )
        table.to_parquet(data / "imdb" / f"{part}.parquet")
    run = Run("imdb", 2, teacher="collapsed", pool_size=4, dev_size=0)
    run_grid([run], records, data, progress=False)
    assert make_plan([run], records, data).found[run]["metrics"]["accuracy"] == 0.5

    table.loc[1, "label"] = 0
    table.to_parquet(data / "imdb" / "test.parquet")
    assert make_plan([run], records, data).stale == [run]
    run_grid([run], records, data, progress=False)

    shutil.rmtree(data)
    found = make_plan([run], records, data, check_data=False).found
    assert found[run]["metrics"]["accuracy"] == 0.55


def test_the_committed_front_page_follows_from_the_committed_records():
    assert (PAPER_TABLES / "README.md").read_text("utf-8") == front_page(PAPER_TABLES)


def test_humaid_runs_use_the_published_subsets_and_labels():
    if (folder := data_folder()) is None or not (folder / "humaid").is_dir():
        pytest.skip("needs HumAID in LG_COTRAIN_DATA")
    run = Run("kaikoura_earthquake_2016", 5, 0, Distil(), "supplied", pool_size=100)
    data, split = training_data(run), source_of(run).split
    assert len(data.labelled) == 5 * data.task.n_classes
    assert data.answers.labels.tolist() == split.pool.llm_labels.tolist()
    assert training_data(replace(run, seed=1)).labelled.rows != data.labelled.rows
