"""Our rank statistics, fed the published cells of LG-CoTrain's Table 1."""

from pathlib import Path

import pandas as pd
import pytest

from lg_cotrain.data.benchmarks import BENCHMARKS
from lg_cotrain.metrics import final_ranks, friedman_ranks

PUBLISHED = Path(__file__).parents[1] / "paper_tables" / "published.csv"


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(PUBLISHED, dtype={"table": str}).query("table == '1'")


def printed(table, what):
    notes = table.query("dataset == 'mean'").set_index("method")["note"]
    return notes.str.extract(rf"printed_{what}=([\d.]+)")[0].dropna().astype(float)


@pytest.fixture(scope="module")
def ranks(table):
    errors = {}
    for cell in table.query("dataset != 'mean'").itertuples():
        merged = pd.isna(cell.n_labels)
        for budget in BENCHMARKS[cell.dataset].budgets if merged else [cell.n_labels]:
            errors.setdefault((cell.dataset, budget), {})[cell.method] = cell.error_mean
    ranked = pd.DataFrame(errors).drop(["Sup (full)", "Sup (lb)"])
    assert ranked.shape == (15, 10)
    return friedman_ranks(ranked)


def test_every_friedman_rank_is_reproduced(table, ranks):
    assert ranks.to_dict() == pytest.approx(printed(table, "friedman").to_dict())


def test_final_ranks_differ_only_where_the_paper_breaks_a_tie(table, ranks):
    expected = printed(table, "final").to_dict()
    assert ranks["VerifyMatch (RoBERTa)"] == ranks["Co-teaching (RoBERTa)"]
    expected["VerifyMatch (RoBERTa)"] = expected["Co-teaching (RoBERTa)"]
    assert final_ranks(ranks).to_dict() == expected
