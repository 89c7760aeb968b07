import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ending.core.exchange.spreadsheet import read_table, to_cell
from napari_ending.core.runtime.errors import EndingError

cells = st.text("abcÜñéµ€ ,;\"'=+-@1", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.lists(cells, min_size=2, max_size=2), max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from([[], ["sep={}"], ["Cases, by image; 2026", ""]]),
)
def test_a_table_is_the_same_however_it_was_saved(
    tmp_path_factory, rows, encoding, delimiter, newline, above
):
    text = io.StringIO(newline="")
    text.writelines(line.format(delimiter) + newline for line in above)
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([["Image", "Case"], [], *(map(to_cell, row) for row in rows), ["", ""]])
    path = tmp_path_factory.mktemp("table") / "cases.csv"
    path.write_bytes(text.getvalue().encode(encoding))

    table = read_table(path, "image|case")
    assert (table.column("image"), table.column("case"), table.column("group")) == (0, 1, None)
    assert table.rows == list(enumerate(rows, len(above) + 3))


def test_short_rows_are_filled_and_long_ones_refused(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a;b\n1\n2;3;\n")
    assert [row.cells for row in read_table(path).rows] == [["1", ""], ["2", "3"]]
    path.write_text("a;b\n1\n2;3;4\n")
    with pytest.raises(EndingError, match="line 3 has more values"):
        read_table(path)


def test_an_empty_file_has_no_columns(tmp_path):
    (tmp_path / "a.csv").touch()
    assert read_table(tmp_path / "a.csv").column(".*") is None
