"""A researcher's own method and own table, through `compare`."""

from dataclasses import dataclass, replace

import pandas as pd
import pytest

from lg_cotrain import compare
from lg_cotrain.data.samples import load_tickets
from lg_cotrain.errors import InputError
from lg_cotrain.experiments import reproduce
from lg_cotrain.experiments.grid import run_grid
from lg_cotrain.experiments.scales import get_scale
from lg_cotrain.experiments.store import read_records, write_record
from lg_cotrain.methods.supervised import Supervised

pytestmark = pytest.mark.usefixtures("load_encoders_once")
SCALE = replace(get_scale("smoke"), pool_size=40, test_size=40)


@pytest.fixture
def table():
    tickets = load_tickets()
    rows = tickets.train.take(range(120))
    labels = [tickets.task.classes[k] for k in rows.labels]
    return pd.DataFrame(
        {"text": [t for (t,) in rows.rows], "label": labels, "gpt": labels}
    )


@pytest.fixture
def run(tmp_path):
    def run(methods, data, seeds=2, **options):
        return compare(
            methods, data, 3, seeds, SCALE, tmp_path, progress=False, **options
        )

    return run


def test_a_file_and_a_frame_give_one_table(run, table, tmp_path):
    table.loc[100:, "label"] = None
    table.to_csv(tmp_path / "R&D 50%.csv", index=False)
    methods = {"Mine_1": Supervised(), "Distil": "distil", "Full": "full", "GPT": "llm"}
    from_file, from_frame = (
        run(methods, data, llm_column="gpt")
        for data in (tmp_path / "R&D 50%.csv", table)
    )
    assert from_file.runs.drop(columns="data").equals(
        from_frame.runs.drop(columns="data")
    )
    assert from_file.runs.groupby("method")["accuracy"].mean()["GPT"] == 1
    for shown in ("±", "Final rank", "p = ", "best"):
        assert shown in str(from_file) and shown in from_file._repr_markdown_()
    from_file.to_latex(tmp_path / "table.tex")
    assert r"Mine\_1" in (tmp_path / "table.tex").read_text()
    assert (
        table["text"][0] not in (tmp_path / "records/smoke/records.jsonl").read_text()
    )


def test_it_resumes_and_reruns_only_an_edited_method(run, table, tmp_path):
    def method(edited):
        @dataclass(frozen=True)
        class Mine(Supervised):
            def fit(self, data, trainer):
                fits.append(trainer.seed)
                return super().fit(data, trainer)

        if edited:
            Mine.uses_pool = True
        return Mine()

    fits = []
    run([method(False)], table)
    run([method(False)], table, seeds=3)
    assert fits == [0, 1, 2]
    run([method(True)], table, seeds=[1])
    assert fits == [0, 1, 2, 1]


def test_a_method_defined_here_is_not_rerun_after_workers_ran_it(run, table, tmp_path):
    @dataclass(frozen=True)
    class Mine(Supervised):
        def fit(self, data, trainer):
            return super().fit(data, trainer) if SCALE.seeds else None

    run([Mine()], table, workers=2)
    before = read_records(tmp_path / "records" / "smoke")
    run([Mine()], table)
    assert read_records(tmp_path / "records" / "smoke") == before


def test_a_function_is_asked_only_about_the_rows_in_use(run, table):
    def llm(prompt):
        asked.append(prompt)
        return "billing"

    asked = []
    found = run(["llm"], table, seeds=1, llm=llm)
    assert len(asked) <= 12 + 40 + 32 < len(table)
    assert 0.1 < found.runs["accuracy"][0] < 0.4


@pytest.mark.parametrize(
    ("methods", "data", "options", "complaint"),
    [
        (["fixmach"], "tickets", {}, "fixmatch"),
        (["distil"], "agnews", {}, "ag_news"),
        (["distil"], "absent.csv", {}, "no such file"),
        (["distil"], 3, {}, "DataFrame"),
        (["distil"], "tickets", {"seeds": 0}, "seeds"),
        (["distil"], "tickets", {"llm": print}, "On a benchmark"),
        (["distil"], "tickets", {"metric": "f1"}, "macro_f1"),
    ],
)
def test_bad_input_is_refused(run, methods, data, options, complaint):
    with pytest.raises(InputError, match=complaint):
        run(methods, data, **options)


def test_committed_records_are_replaced_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "checkout", lambda: tmp_path)
    monkeypatch.setattr(reproduce, "get_scale", lambda name: SCALE)
    study = reproduce.Study("table5", "frozen", methods="supervised")
    committed = tmp_path / "paper_tables" / "records" / "smoke"
    run_grid(study.chosen, committed, progress=False)
    (record,) = read_records(committed).values()
    write_record(record | {"data": {"fingerprint": "other rows"}}, committed)
    before = read_records(committed)
    assert "results go under runs/" in study.plan() and not study.run(progress=False)
    assert read_records(committed) == before and read_records(study.folder)
    replace(study, recompute=True).run(progress=False)
    assert read_records(committed) != before
