"""What the last release stored still opens, whole, and gives the same answers."""

import json
import shutil
from pathlib import Path

import pytest

from lg_cotrain import Labeler, TextClassifier
from lg_cotrain.experiments.grid import make_plan
from lg_cotrain.experiments.runs import Run
from lg_cotrain.llm.endpoint import Endpoint
from lg_cotrain.methods.fixmatch import FixMatch
from lg_cotrain.methods.lg_cotrain import LGCoTrain
from lg_cotrain.methods.recipe import GuidedCoTrain
from lg_cotrain.methods.supervised import Supervised
from lg_cotrain.workflows.predict import predict_file

RELEASED = Path(__file__).parent / "released" / "8534086"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_models(name, tmp_path):
    expected, texts = EXPECTED["models"][name], EXPECTED["texts"]
    released = TextClassifier.load(RELEASED / name)
    released.save(tmp_path)
    for model in (released, TextClassifier.load(tmp_path)):
        assert model.predict(texts).tolist() == expected["predictions"]
        columns = zip(model.classes_, model.predict_proba(texts).T, strict=True)
        assert [(k, pytest.approx(p, abs=1e-5)) for k, p in columns] == [
            tuple(column) for column in expected["probabilities"]
        ]
        assert model.notes_ == expected["notes"]
        assert model.dynamics_["llm_label"].tolist() == expected["llm_labels"]
        assert model.dynamics_["weight"].tolist() == pytest.approx(expected["weights"])


def test_an_output_folder_remembers_its_text_column(tmp_path):
    rows = [{"text": "other", "Message": text} for text in EXPECTED["texts"]]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    out = tmp_path / "out.jsonl"
    predict_file(RELEASED / "frozen", tmp_path / "in.json", out, progress=False)
    found = [json.loads(line)["confidence"] for line in out.read_text().splitlines()]
    columns = [p for _, p in EXPECTED["models"]["frozen"]["probabilities"]]
    assert found == pytest.approx(list(map(max, *columns)), abs=1e-5)


def keywords(prompt):
    raise AssertionError("The LLM was asked.")


keywords.cache_key = "keywords"
LLMS = {
    "hub": "google/flan-t5-small",
    "function": keywords,
    "endpoint": Endpoint("m", "http://127.0.0.1:8000/v1"),
}


@pytest.mark.parametrize("name", LLMS)
def test_label_caches(name, tmp_path):
    cache = shutil.copytree(RELEASED / "labels", tmp_path / "labels")
    classes = ["billing", "Delivery", "account", "product defect"]
    labeler = Labeler(LLMS[name], classes, cache=cache, max_requests=0, progress=False)
    table = labeler.label(EXPECTED["asked"])
    assert json.loads(table.to_json(orient="records")) == EXPECTED["labels"][name]


METHODS = {
    "teacher": None,
    "supervised": Supervised(),
    "published": LGCoTrain(),
    "default": GuidedCoTrain(),
    "fixmatch": FixMatch.reduced(),  # the default of that release
}


@pytest.mark.parametrize("name", METHODS)
def test_run_records(name):
    method = METHODS[name] and METHODS[name].on(frozen=True)
    run = Run("tickets", 8, 0, method, "random", pool_size=24, dev_size=0, test_size=20)
    record = make_plan([run], RELEASED / "records", check_data=False).found[run]
    # The default recipe has changed since, so its record opens but is due to be redone.
    assert bool(make_plan([run], RELEASED / "records").stale) == (name == "default")
    assert record["metrics"] == EXPECTED["records"][name]
