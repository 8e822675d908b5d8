"""Files as people save them, through `inspect` and `predict`."""

import csv
import json
import math
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from lg_cotrain import TextClassifier
from lg_cotrain.data.corpus import read_corpus
from lg_cotrain.errors import InputError
from lg_cotrain.io.columns import Columns
from lg_cotrain.io.writing import write_table
from lg_cotrain.workflows.teacher import given_answers

MODEL = Path(__file__).parent / "released" / "8534086" / "fine_tuned"
pytestmark = pytest.mark.usefixtures("cli")


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def rows(name, content, **options):
    corpus = read_corpus(write(name, content), **options)
    return [
        (text, label)
        for (text,), label in zip(corpus.texts, corpus.labels, strict=True)
    ]


def workbook(name, *lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    book.save(name)
    return book


def json_lines(name):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON.")

    lines = Path(name).read_text().splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


@pytest.mark.parametrize("title", ["", "Tickets\n\n", "Exported,1 May\n"])
def test_a_cell_that_says_text_is_not_the_header(cli, title):
    content = (
        title + "ref,body,via\nA,so late,web\nB,no invoice,text\nC,broken box,web\n"
    )
    assert [text for text, _ in rows("in.csv", content)] == [
        "so late",
        "no invoice",
        "broken box",
    ]
    assert cli(f"predict {MODEL} in.csv --out out.jsonl")[0] == 0
    assert [row["ref"] for row in json_lines("out.jsonl")] == ["A", "B", "C"]


@pytest.mark.parametrize("text", ["Größe prüfen", "Заказ потерян", "订单丢失"])
def test_one_cut_character_is_named(text):
    good = "".join(f"{text} {n},a\n" for n in range(30)).encode()
    with pytest.raises(InputError, match="Line 32 "):
        rows("in.csv", b"text,label\n" + good + "€".encode()[:2] + b",a\n" + good)


def test_a_few_accents_in_a_long_windows_file_are_read():
    content = (
        "text,label\n" + "The parcel never came,b\n" * 2000 + "Payé à Noël,a\n" * 2
    )
    assert rows("in.csv", content.encode("cp1252"))[-1][0] == "Payé à Noël"


@pytest.mark.parametrize(
    "content",
    [
        'text\tlabel\nFine\ta\n"Great\ta\nAwful\tb\nA 13"\ta\n',
        'label\ttext\na\tFine\na\t"Great\nb\tAwful\na\tA 13"\n',
    ],
)
def test_two_stray_quotes_swallow_nothing(content):
    with pytest.raises(InputError, match="Row 3 "):
        rows("in.tsv", content)


def test_a_number_is_one_class_in_every_column():
    write("in.csv", "text,label,llm\nA,4.0,4\nB,4.5,4.50\nC,4,\nD,,4\n")
    corpus = read_corpus("in.csv", Columns(llm_label="llm"))
    assert len(corpus.classes) == 2
    said = given_answers(corpus.llm_labels, corpus.classes)["label"].tolist()
    assert said == [*corpus.labels[:2], None, corpus.labels[0]]


def test_error_cells_are_unlabelled_and_counted(cli):
    lines = [("text", "label"), ("A", "a"), ("B", "#DIV/0!"), ("C", "#NAME?")]
    workbook("in.xlsx", *lines)
    write("in.csv", "\n".join(map(",".join, lines)))
    for name in ("in.xlsx", "in.csv"):
        _, said = cli(f"inspect {name}")
        assert '"unlabelled": 2' in said and "#DIV/0! (1), #NAME? (1)" in said


def test_minus_one_is_asked_about_unless_it_is_plain():
    content = "text,label\nA,0\nB,1\nC,2\nD,-1\n"
    with pytest.raises(InputError, match=r"unlabelled.*a class.*--classes"):
        rows("in.csv", content)
    assert rows("in.csv", content, classes=["0", "1", "2"])[-1] == ("D", None)
    assert rows("in.csv", content, classes=["-1", "0", "1", "2"])[-1] == ("D", -1)
    assert rows("in.csv", content + "E,\n")[-2] == ("D", -1)
    assert rows("in.csv", "text,label\nA,1\nD,-1\n")[-1] == ("D", -1)


STUDIO = [
    {
        "id": 1,
        "data": {"text": "A fee"},
        "annotations": [{"result": [{"value": {"choices": ["x"]}}]}],
    },
    {"id": 2, "data": {"text": "Hello"}, "annotations": []},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "doccano.jsonl",
            '{"text":"A fee","label":["x"]}\n{"text":"Hello","label":[]}',
        ),
        ("studio.json", json.dumps(STUDIO, indent=1)),
        ("fasttext.txt", "__label__x A fee\nHello\n"),
        ("pandas.csv", "text,label\nA fee,['x']\nHello,[]\n"),
    ],
)
def test_exports_of_other_tools_are_read(name, content):
    assert rows(name, content) == [("A fee", "x"), ("Hello", None)]


@pytest.mark.parametrize("cell", ["x#y", "x + y", '"{""choices"":[""x"",""y""]}"'])
def test_several_labels_in_a_cell_are_refused(cell):
    with pytest.raises(InputError, match="Multi-label"):
        rows("in.csv", f"text,label\nA,x\nB,y\nC,{cell}\n")


def test_apostrophes_are_the_users_unless_we_added_them(cli):
    texts = ["'=mine", "=SUM(A1)", "+1-555-0100", "'- note'"]
    for mark in ("", "\ufeff"):
        assert [
            t for t, _ in rows("in.csv", "\r\n".join([f"{mark}text", *texts]))
        ] == texts
    assert "runs them: 4." in cli(f"predict {MODEL} in.csv --out out.csv")[1]
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert all(row["text"].startswith("'") for row in csv.DictReader(file))
    assert [text for (text,) in read_corpus("out.csv").texts] == texts


def test_a_workbooks_cells_keep_their_values(cli):
    values = ["Late", 501, timedelta(hours=49), datetime(1815, 6, 18)]
    book = workbook("in.xlsx", ["text", "zip", "wait", "born"], values)
    book.active["B2"].number_format = "00000"
    book.save("in.xlsx")
    assert cli(f"predict {MODEL} in.xlsx --out out.xlsx")[0] == 0
    _, row = openpyxl.load_workbook("out.xlsx").active.values
    assert row[:4] == ("Late", "00501", timedelta(hours=49), "1815-06-18 00:00:00")


def test_records_keep_their_values_and_json_is_valid(cli):
    columns = {"text": ["Late"], "x": [math.nan], "day": [date(1815, 6, 18)]}
    parquet.write_table(pa.table(columns), "in.parquet")
    assert cli(f"predict {MODEL} in.parquet --out out.jsonl")[0] == 0
    assert json_lines("out.jsonl")[0].items() >= {("x", None), ("day", "1815-06-18")}
    write("in.jsonl", '{"text": "Late", "meta": {"tags": {}}}')
    assert cli(f"predict {MODEL} in.jsonl --out out.parquet")[0] == 0
    assert parquet.read_table("out.parquet")["meta"].to_pylist() == ['{"tags": {}}']


def test_a_cell_too_long_for_a_worksheet_is_refused_first(cli, monkeypatch):
    write_table(Path("in.csv"), ["text", "log"], [["Late", ""], ["Fee", "x" * 40_000]])
    monkeypatch.setattr(TextClassifier, "predict_proba", None)
    for command in (f"predict {MODEL} in.csv", "label in.csv --llm . --classes a,b"):
        status, said = cli(f"{command} --out out.xlsx")
        assert status == 1 and "Row 3 does not fit" in said


def test_one_huge_text_costs_one_row(cli):
    write("in.csv", f"text\nLate\n{'word ' * 10**6}\nFee\n")
    status, said = cli(f"predict {MODEL} in.csv --out out.jsonl --quiet")
    assert status == 0 and "row 3 has 5,000,000 characters" in said
    assert [row["prediction"] is None for row in json_lines("out.jsonl")] == [
        False,
        True,
        False,
    ]
