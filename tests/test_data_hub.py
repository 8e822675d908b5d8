"""The hub path, through the real `datasets` library, on local copies of its layouts."""

import socket
from dataclasses import replace

import datasets
import huggingface_hub
import pytest

from lg_cotrain.data.benchmarks import BENCHMARKS, load_benchmark
from lg_cotrain.errors import InputError


@pytest.fixture(autouse=True)
def no_data_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("LG_COTRAIN_DATA", raising=False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", tmp_path / "hub")


@pytest.fixture
def publish(monkeypatch, tmp_path):
    """Lay out a data set repository, and point a benchmark at it."""
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: True)
    monkeypatch.chdir(tmp_path)

    def publish(name, splits, names, config="default", label="label"):
        repository = tmp_path / "owner" / name
        repository.mkdir(parents=True)
        card = f"---\nconfigs:\n- config_name: {config}\n  data_files:\n"
        for split, row in splits.items():
            data = datasets.Dataset.from_list([row])
            if names:
                data = data.cast_column(label, datasets.ClassLabel(names=names))
            data.to_parquet(repository / f"{split}.parquet")
            card += f"  - split: {split}\n    path: {split}.parquet\n"
        (repository / "README.md").write_text(card + "---\n")
        spec = replace(BENCHMARKS[name], hub_id=f"owner/{name}")
        monkeypatch.setitem(BENCHMARKS, name, spec)

    return publish


def test_yahoo_is_the_question_without_its_answer(publish):
    row = {
        "topic": 2,
        "question_title": "Is tea healthy?",
        "question_content": "I drink a lot.",
        "best_answer": "Yes.",
    }
    splits = {"train": row, "test": row | {"question_content": ""}}
    names = list(BENCHMARKS["yahoo_answers"].task.classes)
    publish("yahoo_answers", splits, names, label="topic")
    yahoo = load_benchmark("yahoo_answers")
    assert yahoo.train.rows == [("Is tea healthy? I drink a lot.",)]
    assert yahoo.test.rows == [("Is tea healthy?",)]
    assert yahoo.task.classes[yahoo.test.labels[0]] == "Health"


def test_amazon_survives_a_missing_title(publish):
    row = {"title": "Great", "content": "It works.", "label": 4}
    publish("amazon_review", {"train": row, "test": row | {"title": None}}, names=None)
    amazon = load_benchmark("amazon_review")
    assert amazon.train.rows + amazon.test.rows == [
        ("Great It works.",),
        ("It works.",),
    ]


@pytest.mark.parametrize(
    ("name", "split"),
    [("mnli", "validation_matched"), ("mnli_mm", "validation_mismatched")],
)
def test_mnli_is_scored_on_its_own_validation_split(publish, name, split):
    labels = dict(
        train=0, validation_matched=1, validation_mismatched=2, test_matched=-1
    )
    splits = {
        part: {"premise": part, "hypothesis": "So.", "label": label, "idx": 0}
        for part, label in labels.items()
    }
    publish(name, splits, ["entailment", "neutral", "contradiction"], config="mnli")
    mnli = load_benchmark(name)
    assert mnli.test.rows == [(split, "So.")]
    assert mnli.test.labels.tolist() == [labels[split]]
    assert mnli.dev is None


def test_reordered_classes_are_refused(publish):
    row = {"text": "A joy.", "label": 0}
    publish("imdb", {"train": row, "test": row}, ["pos", "neg"])
    with pytest.raises(InputError, match="expected order"):
        load_benchmark("imdb")


def test_an_unreachable_hub_is_not_retried(monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: pytest.fail("would retry"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    with socket.socket() as deaf:  # our own port, on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        with pytest.raises(InputError, match=r"FOLDER/ag_news.*DATA=FOLDER.*Connect"):
            load_benchmark("ag_news")
