"""A table gives the same rows however it was saved, and whatever we write reads back."""

import csv
import datetime
import decimal
import io
import json
import unicodedata

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from lg_cotrain.data import corpus
from lg_cotrain.data.corpus import read_corpus
from lg_cotrain.errors import InputError
from lg_cotrain.io.columns import Columns
from lg_cotrain.io.tables import open_table
from lg_cotrain.io.writing import write_table

HEADER = ["text", "label"]
ROWS = [
    ["Charged twice, for one order of £12.50", "billing"],
    ['The "express" parcel; never came', "NA"],
    ["Can't log in\nThe link is dead", ""],
    ["The café machine doesn\u2019t heat", "None"],
    ["007", "billing"],
]
EXPECTED = [{"text": text, "label": label or None} for text, label in ROWS]


def delimited(rows=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def records(path, **columns):
    return list(read_corpus(path, Columns(**columns)).records())


JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in EXPECTED)
FORMS = {
    "plain.csv": delimited(),
    "CAPITALS.CSV": delimited([["Text ", " LABEL"], *ROWS]),
    "windows.csv": delimited().replace("\n", "\r\n"),
    "old-mac.csv": delimited().replace("\n", "\r"),
    "semicolons.csv": delimited(delimiter=";"),
    "sep-line.csv": "sep=;\n" + delimited(delimiter=";"),
    "tabs.tsv": delimited(delimiter="\t"),
    "tabs.csv": delimited(delimiter="\t"),
    "bars.txt": delimited(delimiter="|"),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "title.csv": "Tickets, May\n\nExported;today\n" + delimited(delimiter=";"),
    "empty-rows.csv": delimited([[], HEADER, ["", ""], *ROWS, [" "], ["", ""]]),
    "short-rows.csv": delimited([HEADER, *[filter(None, row) for row in ROWS]]),
    "index.csv": delimited([["", *HEADER], *[[n, *r] for n, r in enumerate(ROWS)]]),
    "joined.csv": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "spellings.csv": delimited().replace("007,billing", "007, BILLING "),
    "decomposed.csv": unicodedata.normalize("NFD", delimited()),
    "fenced.tsv": "```\n" + delimited(delimiter="\t") + "```\n",
    "plain.jsonl": JSON_LINES,
    "gaps.jsonl": JSON_LINES.replace(', "label": null', "").replace("\n", "\r\n \r\n"),
    "array.json": json.dumps(EXPECTED, indent=2),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert records(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["windows.csv", "tabs.tsv", "plain.jsonl"])
def test_every_encoding_gives_the_same_rows(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FORMS[name].encode(encoding))
    assert records(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Моя посылка не пришла вовремя"),
        ("cp932", "荷物がまだ届いていません"),
        ("gbk", "我的包裹还没有到，被重复扣款了"),  # noqa: RUF001
        ("utf-8", "\x1b[31mred\x1b[0m"),
    ],
)
def test_other_scripts(tmp_path, encoding, text):
    (tmp_path / "a.csv").write_bytes(f"text,label\n{text},a\n".encode(encoding))
    assert records(tmp_path / "a.csv") == [{"text": text, "label": "a"}]


def test_a_workbook_with_notes_and_a_title(tmp_path):
    offset = [["Tickets"], [], *[[None, *row] for row in [HEADER, *ROWS]]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Ask Kim"]], May=offset)
    assert records(path) == EXPECTED
    assert read_corpus(path).numbers == [4, 5, 6, 7, 8]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[HEADER, *ROWS], June=[HEADER, [5, True]])
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        records(path)
    assert records(path, sheet="June") == [{"text": "5", "label": True}]


def test_half_an_emoji_is_read_and_written(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "cut \\ud83d"}')
    assert records(tmp_path / "a.jsonl")[0]["text"] == "cut ?"
    for suffix in ("csv", "xlsx", "jsonl", "parquet"):
        write_table(tmp_path / f"b.{suffix}", ["text"], [["cut \ud83d"]])
        assert records(tmp_path / f"b.{suffix}")[0]["text"] == "cut ?"


def test_limits(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text(delimited([HEADER, ["a, b\n" * 40_000 + "c", "x"]]))
    assert len(records(path)[0]["text"]) == 200_001
    path.write_text(delimited([HEADER, *[["a", n] for n in range(1001)]]))
    with pytest.raises(InputError, match="1,001 classes"):
        records(path)
    monkeypatch.setattr(corpus, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="more than 1,000 rows"):
        records(path)


def test_a_list_of_labels_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a", "labels": ["x", "y"]}')
    with pytest.raises(InputError, match="Multi-label"):
        records(tmp_path / "a.jsonl")


def test_a_formula_is_never_live_in_what_we_write(tmp_path):
    texts = ['=HYPERLINK("x")', "+1+1", "@SUM(A1)", "{=A1}"]
    for name in ("a.xlsx", "a.csv"):
        write_table(tmp_path / name, ["=text"], [[text] for text in texts])
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in cells] == [
        (t, "s") for t in ["=text", *texts]
    ]
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell[0] in "=+@" for (cell,) in csv.reader(file))


def test_typed_cells_keep_their_values(tmp_path):
    when = datetime.datetime(2024, 3, 1, 9, 30)
    row = ["Hi", 12, 0.5, True, when, when.date(), None]
    write_table(tmp_path / "a.xlsx", ["text", *"abcdefg"], [[*row, 10**18 + 1]])
    (back,) = open_table(tmp_path / "a.xlsx", Columns()).rows
    assert [(c, type(c)) for c in back] == [
        (c, type(c)) for c in [*row, str(10**18 + 1)]
    ]

    source = pa.table(
        {
            "text": pa.array(["Hi", None]).dictionary_encode(),
            "small": pa.array([1, None], pa.int8()),
            "price": [decimal.Decimal("1.10"), None],
            "tags": [["a"], []],
            "when": pa.array([1, 2], pa.timestamp("ns", "UTC")),
        }
    )
    parquet.write_table(source, tmp_path / "a.parquet")
    table = open_table(tmp_path / "a.parquet", Columns())
    write_table(tmp_path / "b.parquet", table.header, table.rows, table.types)
    assert parquet.read_table(tmp_path / "b.parquet") == parquet.read_table(
        tmp_path / "a.parquet"
    )


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text('a é,;|\t\r\n"=+@\\<&\x07', min_size=1), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "xlsx", "jsonl", "parquet"]),
)
def test_what_is_written_reads_back(tmp_path_factory, texts, suffix):
    path, rows = (
        tmp_path_factory.getbasetemp() / f"a.{suffix}",
        [[t, "x"] for t in texts],
    )
    write_table(path, HEADER, rows)
    assert list(open_table(path, Columns()).rows) == rows
