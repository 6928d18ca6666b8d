import csv
import gzip
import io
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xlwt
from pandas.testing import assert_frame_equal

from xai_causal._utils import limits
from xai_causal.data.schema import Column
from xai_causal.errors import XaiCausalError
from xai_causal.files import sources
from xai_causal.files.read import ReadOptions, read_chunks, read_table


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def parse_column(write_file):
    """Return a function that parses values as a CSV column, with None for missing."""

    def parse_values(raw_values, separator=",", kind=None, **options):
        text = pd.DataFrame({"n": 1, "x": raw_values}).to_csv(sep=separator, index=False)
        kinds = {"x": kind} if kind else {}
        values = read_table(write_file(text), kinds=kinds, options=ReadOptions(**options))["x"]
        return [None if pd.isna(value) else value for value in values]

    return parse_values


CSV_VARIANTS = {
    "clean": lambda table: table.to_csv(index=False),
    "tabs": lambda table: table.to_csv(index=False, sep="\t"),
    "decimal comma": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal comma": lambda table: table.to_csv(index=False, decimal=","),
    "bom and crlf": lambda table: table.to_csv(index=False, lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "old mac": lambda table: table.to_csv(index=False, lineterminator="\r"),
    "utf-16": lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"),
    "padded": lambda table: table.to_csv(index=False, sep="|", quoting=csv.QUOTE_ALL).replace(
        "|", ", "
    ),
    "title": lambda table: (
        "Passengers" + "," * 11 + "\n" + "," * 11 + "\n" + table.to_csv(index=False)
    ),
    "metadata": lambda table: "sep=,\nTarget,Survived\n" + table.to_csv(index=False),
    "empty rows": lambda table: table.to_csv(index=False).replace("\n", "\n\n  \n", 3) + ",,,\n",
    "trailing separator": lambda table: table.to_csv(index=False).replace("\n", ",\n"),
    "question marks": lambda table: table.assign(Age=table.Age.astype(object).fillna("?")).to_csv(
        index=False
    ),
    "joined files": lambda table: table[:400].to_csv(index=False) + table[400:].to_csv(index=False),
    "total": lambda table: table.to_csv(index=False) + f"Total,{table.Survived.sum()}\n",
}


@pytest.mark.parametrize("expect", [["Survived"], ["Survivd", "male"]], ids=["right", "mistyped"])
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_parse_to_the_same_table(titanic, write_file, variant, expect):
    actual = read_table(write_file(CSV_VARIANTS[variant](titanic)), expect=expect)
    assert_frame_equal(actual, titanic, check_exact=True, check_index_type=True)


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.ods", "t.xls", "t.parquet", "t.jsonl", "t.json", "t.CSV.GZ"]
)
def test_file_formats_parse_to_the_same_table(titanic, tmp_path, name):
    path = tmp_path / name
    table = titanic[:80]
    if name == "t.xls":
        workbook = xlwt.Workbook()
        sheet = workbook.add_sheet("Data")
        for (row_index, column_index), value in np.ndenumerate(np.vstack([table.columns, table])):
            sheet.write(row_index, column_index, None if pd.isna(value) else value)
        workbook.save(path)
    elif name in ("t.xlsx", "t.ods"):
        with pd.ExcelWriter(path) as workbook:
            pd.DataFrame({"Notes": ["none"]}).to_excel(workbook, sheet_name="Read me")
            table.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    elif name == "t.parquet":
        table.set_index("PassengerId").to_parquet(path)
    elif "json" in name:
        table.to_json(path, orient="records", lines=name == "t.jsonl")
    else:
        path.write_bytes(gzip.compress(table.to_csv(index=False).encode()))
    assert_frame_equal(read_table(path, expect=["Survived"]), table)
    chunks = read_chunks(path, {"Age": Column("Age", "number"), "Survived": Column("x", "id")})
    assert list(pd.concat(chunks).Age.astype(float).fillna(0)) == list(table.Age.fillna(0))


@pytest.mark.parametrize("row_count", [20, 25, 30, 40, 60])
def test_partly_numeric_codes_are_text_in_a_short_file(titanic, write_file, row_count):
    expected = titanic[["Survived", "Ticket"]][:row_count]
    assert_frame_equal(read_table(write_file(expected.to_csv(index=False))), expected)


def test_typed_formats_preserve_values(tmp_path):
    days = pd.to_datetime(["2024-02-01", "2024-02-03"])
    table = pd.DataFrame({"day": days, "mixed": [1.234, "2,5"], "code": ["007", "8"]})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), table.assign(mixed=[1.234, 2.5]))
    stored = pd.DataFrame({"day": days.date, "sum": [Decimal("1.5"), None], "code": ["1", "NA"]})
    stored.to_parquet(tmp_path / "t.parquet")
    actual = read_table(tmp_path / "t.parquet")
    assert (list(actual.day), actual["sum"][0], list(actual.code)) == (list(days), 1.5, ["1", "NA"])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["café", "€5 off", "Größe", "Åland’s"])
@pytest.mark.parametrize("ascii_row_count", [0, 20_000])
def test_encoding_is_detected(write_file, encoding, word, ascii_row_count):
    text = "city,n\n" + "Paris,2\n" * ascii_row_count + f"{word},1\n"
    assert read_table(write_file(text.encode(encoding))).city.iloc[-1] == word


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", ["Москва", "Казань"]), ("cp1250", ["Łódź", "Poznań"])]
)
def test_assumed_code_page_is_logged(write_file, caplog, encoding, words):
    path = write_file(("city,n\n" + "".join(f"{word},1\n" for word in words * 9)).encode(encoding))
    assert list(read_table(path).city) == words * 9
    assert f"Assumed the encoding Windows-{encoding[2:]}" in caplog.text


def test_wrong_code_page_raises_on_a_fitted_level(write_file):
    path = write_file("city,n\nKlaipėda,1\n".encode("cp1257"))
    levels = ("Klaipėda", "Vilnius")
    with pytest.raises(XaiCausalError, match=r"known level but for its accents.*encoding"):
        read_table(path, levels={"city": levels})
    with pytest.raises(XaiCausalError, match="known level but for its accents"):
        list(read_chunks(path, {"city": Column("city", "category", levels)}))
    assert read_table(path, options=ReadOptions(encoding="cp1257")).city[0] == "Klaipėda"


def test_repeated_names_get_the_suffixes_of_pandas(write_file):
    assert list(read_table(write_file("a,a ,b,a\n1,2,3,4\n"))) == ["a", "a.1", "b", "a.2"]


def test_names_are_spelled_as_expected(write_file):
    path = write_file("'class', AGE ,Passenger Id,x,X,'other'\n1,2,3,4,5,6\n")
    actual = read_table(path, expect=["class", "Age", "PassengerId", "X", "absent"])
    assert list(actual) == ["class", "Age", "PassengerId", "x", "X", "other"]


def test_one_column_is_not_split(write_file):
    assert list(read_table(write_file("full name\nAnn Lee\nBo\n"))["full name"]) == [
        "Ann Lee",
        "Bo",
    ]
    assert list(read_table(write_file("x\n1,5\n2,25\n"), expect=["x"]).x) == [1.5, 2.25]


@pytest.mark.parametrize(
    ("raw_values", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["0x1F", "12"], ["0x1F", "12"]),
        (["٣", "x"], ["٣", "x"]),
        (["123456789012345678912", "2"], ["123456789012345678912", "2"]),
        (["mPa", "MPa", "mW", "MW", "MPa"], ["mPa", "MPa", "mW", "MW", "MPa"]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["None", "mild", "NA", "?"], ["None", "mild", None, "?"]),
        (["1", "None", "?", " ", "#DIV/0!", "2"], [1, None, None, None, None, 2]),
        (["1,234.5", "(12)", "3-", "−4", "１２"], [1234.5, -12, -3, -4, 12]),
        (["−1"] * 50, [-1] * 50),
        (["1.234,5", "1.234", "2\xa0000"], [1234.5, 1234, 2000]),
        (["1.5", "2,5"], [1.5, 2.5]),
        (["$1,200.50", "$7"], [1200.5, 7]),
        (["£46,817", "£7,000"], [46817, 7000]),
        ([f"{n} kg" for n in range(20)], list(range(20))),
        ([f"{n}k" for n in range(20)], list(range(20))),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["0", "1", "2", "3+"] * 20, ["0", "1", "2", "3+"] * 20),
        (["TRUE", "false", ""], [True, False, None]),
        (["male", "Male ", "male", "MALE", "female"], ["male"] * 4 + ["female"]),
        (["AA", "Aa", "aa"] * 9, ["AA", "Aa", "aa"] * 9),
        ([*"abcdefghijklmnop", "A"], [*"abcdefghijklmnop", "A"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["13/02/2024", "01/02/2024", "?"], ["2024-02-13", "2024-02-01", None]),
        (["2/13/24", "2/1/65"], ["2024-02-13", "1965-02-01"]),
        (["01.02.2024"], ["2024-02-01"]),
        (["2024/2/1", "1 Feb 2024", "February 1, 2024", "01-Feb-24"], ["2024-02-01"] * 4),
        (["2/13/2024 1:05 PM"], ["2024-02-13T13:05:00"]),
    ],
)
def test_column_type_is_inferred(parse_column, raw_values, expected):
    assert parse_column(raw_values) == expected


def test_kinds_and_options_resolve_ambiguity(parse_column):
    assert parse_column(["007", "8"], kind="number") == [7, 8]
    assert parse_column(["1.1", "1.10"], kind="category") == ["1.1", "1.10"]
    assert parse_column(["1", "2"], kind="category") == [1, 2]
    assert parse_column(["ab1", "AB1", "ab1"], kind="id") == ["ab1", "AB1", "ab1"]
    assert parse_column(["20240201"], kind="date") == ["2024-02-01"]
    assert parse_column(["1,234"], decimal=".") == [1234]
    assert parse_column(["1.234", "5"], ";", decimal=",") == [1234, 5]
    assert parse_column(["01/02/2024"], date_order="mdy") == ["2024-01-02"]


def test_decimal_mark_is_inferred_from_other_columns(write_file):
    assert read_table(write_file("a;b\n1.234;0,5\n950;1\n")).a[0] == 1234
    mixed_marks = read_table(write_file("a;b\n48.137;0,5\n"), options=ReadOptions(decimal="."))
    assert list(mixed_marks.iloc[0]) == [48.137, 0.5]
    assert read_table(write_file("a;b\n1.234;0.5\n")).a[0] == 1.234


@pytest.mark.parametrize(
    ("content", "kinds", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows of data"),
        ("a;b\n48.137;0,5\n48.138;1,5\n", {}, "'48.137', which can be either"),
        ("a,b,c\n1,52000,3\n2,52000,3\n3,52", {}, "'3,52', has fewer fields.*cut off"),
        ('{"a": ' + "9" * 400 + "}", {}, "too large a number"),
        ("a,b\n1,2\n3,4\n5,6\n7,8\n1,2,3\n", {}, "Row 6 has more fields"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "A quote is not closed"),
        ('a,b\n"x\ny",1\n\nz,old\n', {"b": "number"}, "Row 4: column 'b' holds 'old'"),
        ("a,b\n1,2024-02-30\n", {"b": "date"}, "Row 2: .*'2024-02-30', which is not a date"),
        ("a,b\n" + "1,2\n" * 30 + "1,about 3\n", {}, "Row 32: .*'about 3' among numbers"),
        ("a,b\n1,01/02/2024\n", {}, r"Row 2: .*date_order.*\[file\]"),
        ("a,b\n1,13/02/2024\n1,02/13/2024\n1,01/02/2024\n", {}, "Row 4: .*date_order"),
        ("a;b\n1;250\n1;1.234\n", {}, r"Row 3: .*'1.234'.*decimal.*\[file\]"),
        ("a\tb\n1\t250\n1\t1.234\n", {}, "Row 3: .*decimal"),
        ("a,b\n1,€46.817\n", {}, "Row 2: .*decimal"),
        ('a\tb\n1\t"open\n2\tx\n3\t"open\n', {}, "quote in line 2 .* until line 4"),
        ('a,b,c\n1,"open,x\n2,12",y\n3,z,z\n', {}, "quote in line 2 .* until line 3"),
        ("a,b\n1,20000\n" + "".join(f"1,{n} k\n" for n in range(20)), {}, "Row 2: .*unit 'k'"),
        ("a,b\n1,0.2\n" + "".join(f"1,{n}%\n" for n in range(20)), {}, "Row 2: .*unit '%'"),
        ("a,b\n" + "".join(f"1,{n}\n" for n in range(40)) + "1,<5\n" * 9, {}, "'<5' among"),
        (bytes(range(256)) * 4, {}, "is binary"),
        (b"BZh9 truncated", {}, "Cannot read"),
        (b"\xfd7zXZ\x00 invalid stream header", {}, "damaged"),
        (b"ARROW1\0\0 truncated", {}, "damaged"),
        ('a,b\n1,"1,234"\n', {}, "Row 2: .*decimal"),
        ('{"a": 1}\n{"a": \n', {}, "Line 2 is not valid JSON"),
        (",".join(f"c{n}" for n in range(501)) + "\n", {}, "Too many columns"),
        (b"PAR1\x15 cut short", {}, "damaged"),
        (b"PK\x03\x04 cut short", {}, "not a readable workbook"),
        (b"\xd0\xcf\x11\xe0", {}, "not a readable workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_error_names_the_cause(write_file, content, kinds, message):
    with pytest.raises(XaiCausalError, match=message):
        read_table(write_file(content), kinds=kinds)


def test_unreadable_path_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a,b\n")
    for name, message in {
        "t.zip": "not a readable workbook",
        "no.csv": "Cannot read",
        "": "directory",
    }.items():
        with pytest.raises(XaiCausalError, match=message):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("footer", "row_count", "warning"),
    [
        ("Total,100,2\n", 3, ""),
        ("sum,500,9\n", 3, ""),
        ("Total,120,3\n", 2, "Skipped row 4, which holds the totals"),
        ("Total,120,3\n\nSource: a survey\n", 2, "Skipped row 6, which seems to be a note"),
        ("Figures are rounded,,\n", 2, "Skipped row 4"),
    ],
)
def test_only_true_totals_and_notes_are_skipped(
    write_file, caplog, monkeypatch, footer, row_count, warning
):
    path = write_file("firm,staff,sites\nShell,90,2\nEni,30,1\n" + footer)
    for size in (20_000, 1, 2):
        monkeypatch.setattr(sources, "BLOCK_ROWS", size)
        assert len(read_table(path)) == row_count
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_merged_spelling_is_logged(parse_column, caplog):
    parse_column(["male", "male", "MALE"])
    assert "In 'x', read 'MALE' as 'male'." in caplog.text


def test_text_in_json_stays_text(write_file):
    assert list(read_table(write_file('{"a": "1"}\n{"a": "NA"}\n', "t.jsonl")).a) == ["1", "NA"]


@pytest.mark.parametrize("name", ["t.csv.gz", "t.jsonl", "t.json", "t.parquet", "t.xlsx"])
def test_file_over_the_size_limit_raises(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_CELLS", 500)
    monkeypatch.setattr(sources, "MAX_DOCUMENT_BYTES", 5000)
    table = pd.DataFrame({"a": range(600), "b": 1})
    path = tmp_path / name
    if "json" in name:
        table.to_json(path, orient="records", lines=name == "t.jsonl")
    else:
        writers = {".gz": table.to_csv, ".parquet": table.to_parquet, ".xlsx": table.to_excel}
        writers[path.suffix](path)
    with pytest.raises(XaiCausalError, match=r"Too many rows|too large: the limit"):
        read_table(path)


def test_chunks_preserve_invalid_values_and_large_integers(write_file):
    path = write_file("id,x,day\n007,9007199254740993,2024-02-01\n8,old,13/02/2024\n9,?,soon\n")
    (rows,) = read_chunks(path, {"x": Column("x", "number"), "day": Column("day", "date")}, "id")
    assert list(rows.id) == ["007", "8", "9"]
    assert int(rows.x.iloc[0]) == 2**53 + 1
    assert rows.x.iloc[1] == "old"
    assert pd.isna(rows.x.iloc[2])
    assert list(rows.day) == ["2024-02-01", "2024-02-13", "soon"]


def test_conflicting_date_order_in_a_later_block_raises(write_file, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 1)
    schema = {"day": Column("day", "date", date_format="%d/%m/%Y")}
    with pytest.raises(XaiCausalError, match="written in another way"):
        list(read_chunks(write_file("n,day\n" + "1,01/02/2024\n" * 101 + "2,02/13/2024\n"), schema))


@pytest.mark.parametrize("seed", range(12))
def test_result_is_independent_of_block_size(write_file, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(sources, "BLOCK_ROWS", int(rng.integers(1, 20)))
    words = ["plain", "a,b", "a;b", 'say "hi"', "two\nlines", "x\n\n1,2,3\ny", "é"]
    table = pd.DataFrame(
        {"a": rng.choice(words, 30), "x": rng.normal(size=30), "b": rng.choice(words, 30)}
    )
    text = io.StringIO()
    table.to_csv(text, index=False, sep=",;\t"[seed % 3], decimal=".,"[seed % 2])
    path = write_file(text.getvalue())
    assert_frame_equal(read_table(path), table, check_exact=True)
    chunks = read_chunks(path, {"x": Column("x", "number")})
    assert pd.concat(chunks).to_numpy().tolist() == table.to_numpy().tolist()
