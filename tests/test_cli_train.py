"""label, train, predict and export, with a real encoder and a mock LLM server."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from mock_llm import MockLLM, completion, failure
from pyarrow import parquet

from lg_cotrain import TextClassifier
from lg_cotrain.cli import main
from lg_cotrain.data.samples import load_tickets
from lg_cotrain.io.writing import write_table
from lg_cotrain.workflows import predict, train
from lg_cotrain.workflows.conclusions import summary
from lg_cotrain.workflows.demo import demo

pytestmark = pytest.mark.usefixtures("load_encoders_once")
TICKETS = load_tickets()
SCRIPT = "<script>alert(1)</script> I was charged twice"
TRUTH = {SCRIPT: "billing"} | {
    text: TICKETS.task.classes[k]
    for (text,), k in zip(TICKETS.train.rows[:75], TICKETS.train.labels, strict=False)
}
TEXTS = list(TRUTH)
GOLD, POOL, TEST = TEXTS[:20], TEXTS[20:60], TEXTS[60:]
KEY = "sk-test-0123456789"


def question(prompt):
    return prompt.rpartition("Text: ")[2].removesuffix("\nAnswer:")


def knowing(prompt, body):
    text = question(prompt)
    return completion("delivery" if text == SCRIPT else TRUTH[text])


def run(command):
    with pytest.raises(SystemExit) as ending:
        main(command.split())
    return ending.value.code


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def write_inputs():
    rows = [[text, TRUTH[text] if text in GOLD else None] for text in TEXTS]
    write_table(Path("in.csv"), ["Message", "Category"], rows)
    write_table(Path("test.xlsx"), ["text", "label"], [[t, TRUTH[t]] for t in TEST])


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LG_COTRAIN_CACHE", str(tmp_path / "cache"))
    write_inputs()


@pytest.fixture
def server():
    with MockLLM() as mock:
        mock.script = knowing
        mock.train = f"train in.csv --out out --effort quick --frozen --llm m --endpoint {mock.url}"
        yield mock


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The output of one full run, and the prompts that it sent."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch, MockLLM() as mock:
        patch.chdir(folder)
        patch.setenv("TEST_KEY", KEY)
        write_inputs()
        mock.script = knowing
        llm = (
            f"--llm m --endpoint {mock.url} --key-variable TEST_KEY --shots 1 --seed 1"
        )
        assert (
            run(
                f"train in.csv --out out --effort quick --frozen --test test.xlsx {llm}"
            )
            == 0
        )
    return folder / "out", mock.asked


def test_nothing_is_scored_on_rows_that_were_trained_on_or_shown(trained):
    out, prompts = trained
    rows, metrics = (
        read(out / "training_rows.csv"),
        json.loads((out / "metrics.json").read_text()),
    )
    assert [row["text"] for row in rows] == GOLD + POOL
    assert "Training rows left out for being in the test file: 16." in metrics["notes"]
    shots = {row["text"] for row in rows if row["llm_status"] == "example"}
    assert len(shots) == 4 and all(shot in prompts[0] for shot in shots)
    assert sorted(map(question, prompts)) == sorted(set(TEXTS) - shots)
    assert metrics["llm_on_labelled_rows"]["rows"] == 16
    assert list(metrics["test"]) == [
        "majority",
        "labelled_only",
        "without_llm",
        "llm",
        "model",
    ]
    assert metrics["test"]["llm"]["accuracy"] == 1
    right = TextClassifier.load(out).predict(TEST) == [TRUTH[text] for text in TEST]
    assert metrics["test"]["model"]["accuracy"] == right.mean() > 0.5


def test_only_the_documented_files_hold_text_and_none_the_key(trained):
    files = contents(trained[0])
    quoting = {path.name for path, data in files.items() if b"charged twice" in data}
    assert quoting == {"training_rows.csv"}  # the report quotes only doubtful rows
    assert not any(KEY.encode() in data for data in files.values())
    assert b"<script" not in files[trained[0] / "report.html"]
    assert files[trained[0] / "data_map.png"].startswith(b"\x89PNG")
    assert not (trained[0] / ".unfinished").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--test absent.csv", "absent.csv: There is no such file"),
        ("--test in.csv", "every labelled one"),
        ("--dev odd.csv", "'praise' is not among the classes"),
        ("--classes billing,delivery", "not among the classes"),
        ("--describe biling=money", "'biling'"),
        ("--label Type", "'Message', 'Category'"),
        ("--method cotrain", "Unknown method"),
        ("--encoder .", "Cannot load the model"),
        ("--device tpu", "No device"),
        ("--out in.csv/out", "not a folder"),
        ("--key-variable ABSENT", "environment variable"),
        ("--max-requests 20", "leaves none for the unlabelled"),
    ],
)
def test_mistakes_cost_nothing(server, capsys, options, message):
    Path("odd.csv").write_text("text,label\nThanks,praise\n")
    assert run(f"{server.train} {options}") == 1
    assert message in capsys.readouterr().err
    assert not server.requests and not Path("out").exists()


def test_a_pilot_alone_writes_nothing(server, capsys):
    assert run(f"{server.train} --pilot") == 0
    said = capsys.readouterr().err
    assert server.url in said and "95% on 20 gold rows" in said
    assert len(server.requests) <= 20 + 16 and not Path("out").exists()


def test_a_collapsed_server_is_not_paid_unless_there_is_a_budget(server, capsys):
    server.script = lambda prompt, body: completion("billing")
    label = f"label in.csv --out out.csv --llm m --endpoint {server.url}"
    assert run(label) == 1
    assert "Stopped before" in capsys.readouterr().err
    spent = len(server.requests)
    assert spent <= 20 + 16 and not Path("out.csv").exists()
    assert run(f"{label} --max-requests 10") == 0
    assert len(server.requests) == spent + 10
    statuses = [row["llm_status"] for row in read("out.csv")]
    assert statuses.count("capped") == len(TEXTS) - spent - 10


def test_an_interrupted_train_continues_and_spares_the_old_model(
    server, trained, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    def runs_dry(prompt, body):
        spent = failure(429, "No credit.", "insufficient_quota")
        return spent if len(server.requests) > 50 else knowing(prompt, body)

    shutil.copytree(trained[0], "out")
    Path("out/notes.txt").write_text("mine")
    before, command = contents("out"), f"{server.train} --overwrite"
    assert run(server.train) == 1 and not server.requests
    server.script = runs_dry
    assert run(command) == 1
    server.script, spent = knowing, len(server.requests)
    with monkeypatch.context() as patch:
        patch.setattr(train, "_findings", interrupt)
        assert run(command) == 130
    assert len(server.requests) - spent < len(TEXTS) - 40
    assert contents("out").items() >= before.items()

    spent = len(server.requests)
    monkeypatch.setattr(TextClassifier, "fit", interrupt)  # the fit is not repeated
    assert run(command) == 0
    assert len(server.requests) == spent
    assert len(read("out/training_rows.csv")) == len(TEXTS)
    assert Path("out/notes.txt").read_text() == "mine"


def test_label_then_train_then_test_on_the_sample(server, capfd):
    assert (
        run(f"label in.csv --out l.parquet --llm m --endpoint {server.url} --quiet")
        == 0
    )
    command = "train l.parquet --out out --effort quick --frozen --llm-label llm_label --quiet"
    assert run(command) == 0
    assert capfd.readouterr() == ("", "")
    assert json.loads(Path("out/metrics.json").read_text())["test"] is None
    sample = [row["Message"] for row in read("out/to_label.csv")]
    assert len(sample) == 11 and not set(sample) & set(GOLD)

    filled = Path("out/to_label.csv")
    write_table(
        filled, ["Message", "Category"], [[text, TRUTH[text]] for text in sample]
    )
    work = filled.read_bytes()
    assert run(f"{command} --overwrite --test {filled}") == 0
    scores = json.loads(Path("out/metrics.json").read_text())["test"]
    assert (scores["model"]["rows"], scores["llm"]["accuracy"]) == (11, 1)
    assert not set(sample) & {row["text"] for row in read("out/training_rows.csv")}
    assert filled.read_bytes() == work


def test_labels_from_a_column_blame_the_llm_only_where_it_was_asked(server):
    def scores():
        assert run(command) == 0
        return json.loads(Path("out/metrics.json").read_text())

    server.script = lambda prompt, body: (
        completion("Pass") if question(prompt) == TEST[0] else knowing(prompt, body)
    )
    label = f"label in.csv --out l.csv --llm m --endpoint {server.url} --overwrite"
    command = "train l.csv --out out --effort quick --frozen --llm-label llm_label"
    command += " --test test.xlsx --overwrite"
    assert run(f"{label} --max-requests 50") == 0
    capped = scores()
    assert "llm" not in capped["test"]
    assert any("The LLM is not scored" in note for note in capped["notes"])
    assert run(label) == 0
    assert scores()["test"]["llm"]["accuracy"] == 15 / 16


def test_a_method_without_an_llm_on_pairs_with_numbers_for_labels():
    rows = [["Late", "Where is it?", 1.0], ["Fee", "Why?", 5.0], ["Lost", "Help", None]]
    write_table(Path("pairs.csv"), ["a", "b", "label"], rows)
    assert (
        run(
            "train pairs.csv --out out --text a --text b --method supervised --frozen"
            " --effort quick"
        )
        == 0
    )
    assert run("predict out pairs.csv --out p.jsonl") == 0
    lines = Path("p.jsonl").read_text().splitlines()
    assert [json.loads(line)["prediction"] for line in lines][:2] == [1, 5]


def test_predict_keeps_rows_columns_and_types_across_batches(trained, monkeypatch):
    monkeypatch.setattr(predict, "BATCH_ROWS", 2)
    texts = [None, " ", TEST[0], "=1+1", TEST[1]]
    ids = pa.array(range(5), pa.int16())
    source = pa.table({"id": ids, "text": ["other"] * 5, "message": texts})
    parquet.write_table(source, "new.parquet")
    command = f"predict {trained[0]} new.parquet --out out.parquet"
    assert run(command) == 0
    result = parquet.read_table("out.parquet")
    assert result.drop_columns(["prediction", "confidence"]) == source
    expected = TextClassifier.load(trained[0]).predict(texts).tolist()
    assert result["prediction"].to_pylist() == expected and expected[:2] == [None, None]
    assert run(command) == 1


def test_export_gives_the_users_class_names_and_overwrites_only_on_request(trained):
    command = f"export {trained[0]} --out stock"
    assert [run(command), run(command), run(f"{command} --overwrite")] == [0, 1, 0]
    names = json.loads(Path("stock/config.json").read_text())["id2label"].values()
    assert tuple(names) == TICKETS.task.classes


def test_the_demo_compares_the_model_with_its_baselines():
    def keywords(prompt):
        words = {"charge": "billing", "parcel": "delivery", "password": "account"}
        return next(
            (c for w, c in words.items() if w in question(prompt)), "product defect"
        )

    report = demo(
        "demo",
        TextClassifier(llm=keywords, effort="quick", frozen=True, progress=False),
    )
    lines = summary(report.findings).splitlines()
    assert [line[:22].strip() for line in lines[5:10]] == [
        "Majority class",
        "Labelled only",
        "Without the LLM",
        "LLM",
        "Default recipe",
    ]
    assert Path("demo/data_map.png").exists() and "model-written" in report.html


def test_trains_with_no_labels_and_no_llm(cli):
    write_table(Path("bare.csv"), ["text"], [[text] for text in TEXTS])
    command = "train bare.csv --out out --no-llm --effort quick --frozen"
    status, said = cli(command)
    assert status == 1 and "--classes" in said
    status, said = cli(f"{command} --classes '{','.join(TICKETS.task.classes)}'")
    assert status == 0 and "accuracy is unknown" in said and "to_label.csv" in said
    assert TextClassifier.load("out").score(TEXTS, list(TRUTH.values())) > 0.6
    assert cli(f"{command} --overwrite --classes a,b --method distil")[0] == 1


def test_trains_with_no_labels_and_an_llm(cli, server):
    write_table(Path("in.csv"), ["text"], [[text] for text in TEXTS])
    classes = ",".join(TICKETS.task.classes)
    assert cli(f"{server.train} --classes '{classes}' --test test.xlsx")[0] == 0
    test = json.loads(Path("out/metrics.json").read_text())["test"]
    assert list(test) == ["majority", "without_llm", "llm", "model"]
    assert test["model"]["accuracy"] > 0.7


def test_the_report_lists_a_wrong_gold_label_as_text_and_spares_the_right_ones(cli):
    rows = zip(TICKETS.train.rows[:160], TICKETS.train.labels, strict=False)
    rows = [[text, TICKETS.task.classes[k]] for (text,), k in rows]
    wrong = f"{SCRIPT} on my card, please refund the duplicate payment"
    write_table(
        Path("in.csv"), ["text", "label"], [*rows, [wrong, "delivery"], ["Hi", None]]
    )
    assert cli("train in.csv --out out --no-llm --effort quick --frozen")[0] == 0
    suspects = TextClassifier.load("out").suspects_
    assert suspects["likelier"][160] == "billing" and len(suspects) <= 3
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page
