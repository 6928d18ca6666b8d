"""Containers, saved indexes and exports of other tools."""

import bz2
import gzip
import json
import lzma
from compression import zstd

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import BarChart, Reference
from pandas.testing import assert_frame_equal

from xai_causal.data.schema import Column
from xai_causal.files import sources
from xai_causal.files.read import read_chunks, read_table

FRAME = pd.DataFrame({"a": range(100, 130), "b": [0, 1] * 15})


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
def test_compression_is_detected_from_content(tmp_path, codec):
    (tmp_path / "data").write_bytes(codec.compress(FRAME.to_csv(index=False).encode()))
    assert_frame_equal(read_table(tmp_path / "data"), FRAME)


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("row_order", [list(range(30)), [7, 2, 3]])
def test_named_index_becomes_a_column(tmp_path, monkeypatch, writer, row_order):
    monkeypatch.setattr(sources, "BLOCK_ROWS", 7)
    expected = FRAME.iloc[row_order].reset_index(drop=True)
    getattr(expected.set_index("a"), writer)(tmp_path / "data")
    assert_frame_equal(read_table(tmp_path / "data"), expected)


def test_stale_range_index_is_ignored(tmp_path, caplog):
    table = pa.Table.from_pandas(FRAME.set_axis(pd.RangeIndex(30, name="id")))
    pq.write_table(table.filter(pc.field("b") == 1), tmp_path / "data")
    assert list(read_table(tmp_path / "data")) == ["a", "b"]
    assert "stale index 'id'" in caplog.text


def test_nested_values_become_json(tmp_path):
    columns = {"tags": [["x", "y"], None], "point": [{"x": 1}, {"x": 2}]}
    pq.write_table(pa.table(columns), tmp_path / "data")
    table = read_table(tmp_path / "data")
    assert table.iloc[0].tolist() == ['["x", "y"]', '{"x": 1}']
    assert pd.isna(table.tags[1])


def test_chart_sheet_is_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        workbook.active.append(row)
    chart = BarChart()
    chart.add_data(Reference(workbook.active, 1, 1, 1, 10))
    workbook.create_chartsheet("Chart", 0).add_chart(chart)
    workbook.save(tmp_path / "data.xlsx")
    assert_frame_equal(read_table(tmp_path / "data.xlsx"), FRAME)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_r_write_table_layout(tmp_path, separator):
    rows = [['"a"', '"b"'], *([f'"{n + 1}"', str(a), str(b)] for n, a, b in FRAME.itertuples())]
    (tmp_path / "data").write_text("".join(separator.join(row) + "\n" for row in rows))
    assert_frame_equal(read_table(tmp_path / "data"), FRAME)


def test_row_counter_is_skipped_unless_expected(tmp_path):
    path = tmp_path / "data"
    FRAME.to_csv(path)
    assert list(read_table(path)) == ["a", "b"]
    assert list(read_table(path, expect=["Unnamed: 0"])) == ["Unnamed: 0", "a", "b"]


def test_utf8_with_late_accent(tmp_path):
    records = [{"city": "Paris"}] * 20_000 + [{"city": "Zürich"}]
    (tmp_path / "data.json").write_bytes(json.dumps(records, ensure_ascii=False).encode())
    assert read_table(tmp_path / "data.json").city.iloc[-1] == "Zürich"


def test_multiline_address_is_one_cell(tmp_path):
    expected = pd.DataFrame({"n": [1, 2], "address": "Flat A, Elm St\nEly, UK", "age": [30, 40]})
    expected.to_csv(tmp_path / "data", index=False)
    assert_frame_equal(read_table(tmp_path / "data"), expected)


@pytest.mark.parametrize(
    ("cell", "column", "expected"),
    [
        ("2022/05/27", Column("x", "date"), "2022-05-27"),
        ("2022/05/27", Column("x", "date", date_format="%Y/%m/%d"), "2022/05/27"),
        ("20 k", Column("x", "number", low=10, high=90), 20),
        ("20 k", Column("x", "number", low=10_000, high=90_000), "20 k"),
    ],
)
def test_batch_cell_matches_the_fitted_column(tmp_path, cell, column, expected):
    (tmp_path / "data").write_text(f"n,x\n1,{cell}\n")
    (block,) = read_chunks(tmp_path / "data", {"x": column})
    assert block.x.tolist() == [expected]
