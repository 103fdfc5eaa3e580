import numpy as np
import pytest

from visionscore.utils.errors import InputError
from visionscore.utils.io.files import InputFile
from visionscore.utils.io.table_reader import ColumnSchema, TableSchema, read_matrix, read_table

LENIENT_SCHEMA = TableSchema(
    [
        ColumnSchema("frame", "integer"),
        ColumnSchema("id", "id"),
        ColumnSchema("x"),
        ColumnSchema("flag", default="1"),
    ],
    separators=",;",
    allows_extra_columns=True,
    allows_header=True,
)
STRICT_SCHEMA = TableSchema(
    [ColumnSchema("type", "category"), ColumnSchema("skipped", "skipped"), ColumnSchema("x")]
)


@pytest.fixture
def write_files(tmp_path):
    def write_texts(*texts):
        paths = [tmp_path / f"{index}.txt" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return [InputFile(path) for path in paths]

    return write_texts


@pytest.mark.parametrize(
    "text",
    [
        "1,7,0.5\n2,-8,10\n",
        "\ufeff1,7,0.5\r\n\r\n2,-8,10",
        "1,7,0.5\r2,-8,10\r",
        "frame,id,x\n1;7;0.5;\n2;-8;10;\n;;;\n",
        "  1   7\t0.5 \n \n2\t-8 \t 1e1\n",
        "1 , 7 ,0.5, 1, more, words\n2,-8,10\n",
        '"frame","id","x"\n"1","7",".5"\n"2","-8","10."\n',
        "1.0,7e+00,+0.5,1,\n+2,-8.000,10,1,\n",
    ],
)
def test_read_table_normalizes_separators_newlines_and_header(write_files, text):
    table = read_table(write_files(text), LENIENT_SCHEMA)

    assert table.stack_columns("frame", "id", "x", "flag").tolist() == [
        [1, 7, 0.5, 1],
        [2, -8, 10, 1],
    ]
    assert table["frame"].dtype == table["id"].dtype == np.int64


def test_read_table_records_file_and_line_of_each_row(write_files):
    table = read_table(write_files("Car ? 1\n\nVan ? 2", "", "\n \nCar ? 3\n"), STRICT_SCHEMA)

    assert table.file_indices.tolist() == [0, 0, 2]
    assert table.line_numbers.tolist() == [1, 3, 3]
    assert [table.categories["type"][index] for index in table["type"]] == ["Car", "Van", "Car"]
    with pytest.raises(InputError, match=r"2\.txt: line 3: x is 3"):
        table.raise_for_invalid_rows(table["x"] > 2, lambda row: f"x is {table['x'][row]:g}")


@pytest.mark.parametrize("texts", [(), ("",), ("\n \n", "frame,id,x")])
def test_read_table_without_rows_returns_empty_columns(write_files, texts):
    table = read_table(write_files(*texts), LENIENT_SCHEMA)

    assert table.stack_columns("frame", "x").shape == (0, 2)


def test_id_column_is_exact_beyond_int64(write_files):
    ids = [2**60, 2**60 + 1, 2**64 - 1, -1]

    table = read_table(write_files("".join(f"1,{number},0\n" for number in ids)), LENIENT_SCHEMA)

    assert table["id"].tolist() == ids


def test_category_indices_are_consistent_across_arrow_blocks(write_files):
    names = [f"image{number // 7}" for number in range(150_000)]

    table = read_table(write_files("".join(f"{name} - 1\n" for name in names)), STRICT_SCHEMA)

    assert np.array(table.categories["type"])[table["type"]].tolist() == names


@pytest.mark.parametrize(
    ("schema", "text", "message"),
    [
        (LENIENT_SCHEMA, "1,1,1\n\n1,2\n", "line 3: has 2 fields, expected at least 3"),
        (LENIENT_SCHEMA, "1,1,1\n1,2,abc\n", "line 2: x 'abc' is not a number"),
        (LENIENT_SCHEMA, "1,1,1,1\n1,2,,1\n", "line 2: x '' is not a number"),
        (LENIENT_SCHEMA, "1,1,1\n\n1,2,NaN\n", "line 3: x 'NaN' is not a finite number"),
        (LENIENT_SCHEMA, "1,1,1\n1.5,2,1\n", "line 2: frame 1.5 is not an integer"),
        (LENIENT_SCHEMA, "1,0x10,1\n", "line 1: id '0x10' is not a number"),
        (
            LENIENT_SCHEMA,
            "1,9007199254740993.0,1\n",
            "line 1: id 9007199254740993.0 is a float above",
        ),
        (LENIENT_SCHEMA, f"{2**63},1,1\n", "line 1: frame 9223372036854775808 does not fit"),
        (LENIENT_SCHEMA, "1;1;1\n1;2;10,5\n", "line 2: '10,5' has a decimal comma"),
        (LENIENT_SCHEMA, "1\t1\t5\t1\n1\t2\t\t1\n", "line 2: .* between two tabs is empty"),
        (LENIENT_SCHEMA, "1,1,25,1\n2,1,25,1\n3,1,2", "line 3: .* truncated"),
        (LENIENT_SCHEMA, "not found", "line 1: has 2 fields"),
        (LENIENT_SCHEMA, "1,1,1".encode("utf-16"), "line 1: not UTF-8"),
        (STRICT_SCHEMA, "Car 0 1 2\n", r"line 1: has 4 fields, expected 3 \(type, skipped, x\)"),
        (STRICT_SCHEMA, "Car 0 1,5\n", "line 1: x '1,5' is not a number"),
    ],
)
def test_invalid_row_raises_error_with_file_and_line(write_files, schema, text, message):
    with pytest.raises(InputError, match=rf"1\.txt: {message}"):
        read_table(write_files("", text), schema)


def test_read_matrix_takes_column_count_from_first_row(write_files):
    valid, ragged, empty = write_files("1, 2 3\n4,5,6\n", "1 2 3\n4 5\n", "")

    assert read_matrix(valid).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read_matrix(empty).shape == (0, 0)
    with pytest.raises(InputError, match=r"line 2: has 2 fields, expected 3: '4,5'$"):
        read_matrix(ragged)


@pytest.mark.parametrize("row_count", [0, 2, 200_000])
def test_text_column_returns_lengths_and_concatenated_bytes(write_files, row_count):
    texts = [f"a;\\`{row}" for row in range(row_count)]
    schema = TableSchema([ColumnSchema("x"), ColumnSchema("rle", "text")])

    table = read_table(write_files("".join(f"1 {text}\n" for text in texts)), schema)

    assert table["rle"].tolist() == list(map(len, texts))
    assert table.texts["rle"] == "".join(texts).encode()
