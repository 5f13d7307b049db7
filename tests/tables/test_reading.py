"""A file as people save it gives the same table as a clean one, or a message."""

import datetime
import gzip
import warnings

import numpy as np
import openpyxl
import polars as pl
import pytest

import nearkin
from nearkin import InputError, NearkinWarning
from nearkin.tables.reading import delimited

CLEAN = "size,count,kind\n1.5,10,é\n-0.25,2000,b\n3.0,7,None\n"
EXPECTED = {"size": [1.5, -0.25, 3.0], "count": [10, 2000, 7], "kind": ["é", "b", "None"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return nearkin.read(tmp_path / name, **options).to_dict(as_series=False)

    return read


SILENT = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "dots in thousands": CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
    "commas in thousands": CLEAN.replace("2000", '"2,000"'),
    "padded": CLEAN.replace(",", " ,  "),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted after a blank": CLEAN.replace(",b", ', "b"'),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": ",,\n" + CLEAN.replace("\n", "\n,,\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,")[:-1],
    "a comma after the header": CLEAN.replace("kind", "kind,"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "a currency": CLEAN.replace("1.5", "$1.5").replace("-0.25", "-$0.25").replace("3.0", "$3.0"),
    "a debit in brackets": CLEAN.replace("-0.25", "(0.25)"),
    "a minus behind": CLEAN.replace("-0.25", "0.25-"),
    "wide digits": CLEAN.replace("10", "\uff11\uff10"),
    "signs and exponents": CLEAN.replace("1.5", "+15e-1").replace("-0.25", "\u2212.25"),
}
NOTED = {
    "a title": ("Sizes, 2024\n\n" + CLEAN, "above the table"),
    "a padded title": ("Sizes,,\n,,\n" + CLEAN, "above the table"),
    "comments": ("# a, b, c, d\n# e\n" + CLEAN, "above the table"),
    "a footer": (CLEAN + "\nSource: a survey\n", "below the table"),
    "a heading": ("Sizes,,2024 to date\n\n" + CLEAN, "above the table"),
    "a total": (CLEAN + "Total,2017,\n", "Skipped the last row"),
    "a repeated header": (CLEAN.replace("3.0", "size,count,kind\n3.0"), "repeat the header"),
}


@pytest.mark.parametrize("content", SILENT.values(), ids=SILENT)
def test_the_same_table(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(("content", "said"), NOTED.values(), ids=NOTED)
def test_the_same_table_with_a_note(read, content, said):
    with pytest.warns(NearkinWarning, match=said):
        assert read(content) == EXPECTED


def test_options(read):
    assert read(gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == EXPECTED
    assert read(CLEAN.replace(",", ":"), separator=":") == EXPECTED
    assert read('a\n"1,234"\n', decimal=",") == {"a": [1.234]}
    assert read("2019,2020\n1,2\n", header=True) == {"2019": [1], "2020": [2]}


def test_a_header_as_numpy_writes_it(read):
    assert read("# a b\n1.5e+00 2\n3 4\n") == {"a": [1.5, 3], "b": [2, 4]}


def test_no_header(read):
    with pytest.warns(NearkinWarning, match="taken as data"):
        assert read("T, 2\nU,13\n") == {"column_1": ["T", "U"], "column_2": [2, 13]}


def test_names_that_repeat_or_are_missing(read):
    with pytest.warns(NearkinWarning, match="'a_3'"):
        assert list(read(",a,a,a_2\n1,2,3,4\n")) == ["column_1", "a", "a_3", "a_2"]


def test_types(read):
    table = read("n,zip,long,ok\n?,01234,99999999999999999999,TRUE\nNA,5,1,false\n2,6,2,\n")
    assert table == {
        "n": [None, None, 2],
        "zip": ["01234", "5", "6"],
        "long": ["99999999999999999999", "1", "2"],
        "ok": [True, False, None],
    }


def test_a_late_value_still_decides_the_type(read):
    with pytest.warns(NearkinWarning, match="stays text for 'x' in data row 501"):
        table = read("a,b\n" + "1,1\n" * 500 + "0.5,x\n")
    assert (table["a"][-1], table["b"][0]) == (0.5, "1")


def test_quotes_in_cells(read):
    table = read('a,b\n1,"x,\n""y"""\n2,5" nail\n3,6" nail\n')
    assert table["b"] == ['x,\n"y"', '5" nail', '6" nail']


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "1,2\n", "Line 5 has 2 cell"),
        (CLEAN + "1,2,c,4\n", "Line 5 has 4 cell"),
        (CLEAN + "oops\n1,2,c\n", "Line 5 has 1 cell"),
        (CLEAN + '1,2,"c\n3,4,d\n', "Line 5 has a stray or unclosed quote"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 cell"),
        ('a,b\n1,"1,234"\n', "'1,234' could mark decimals or thousands"),
        ("a;b\n1.250;5\n", "'1.250' could mark decimals or thousands"),
        ("a\tb\n1.250\t5\n", "'1.250' could mark decimals or thousands"),
        ("a,b\n1,03/03/2024\n2,01/02/2024\n", "row 2, the date '01/02/2024'.*dayfirst"),
        ("^a$,b\n1,2\n", "Rename"),
        (CLEAN.encode("cp1252"), "Line 2 is not utf-8.*encoding"),
    ],
)
def test_a_broken_or_ambiguous_file_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%m/%d/%y",
        "%d-%b-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%A, %B %d, %Y",
        "%Y%m%dT%H%M%S",
        "%Y-%m-%d %H:%M:%S",
    ],
)
def test_dates(read, form):
    dates = [datetime.date(2024, 1, 2), datetime.date(1999, 12, 31)]
    lines = "".join(f'1,"{date.strftime(form)}"\n' for date in dates)
    assert read(f"a,b\n{lines}2,NA\n")["b"] == [*dates, None]


def test_times_and_the_order_of_day_and_month(read):
    lines = "2024-03-01T10:30:00.25+02:00", "3/13/2024 12:05 AM", "2024-03-01 23:00-0330"
    assert [str(each) for each in read("\n".join(["at", *lines]))["at"]] == [
        "2024-03-01 08:30:00.250000+00:00",
        "2024-03-13 00:05:00+00:00",
        "2024-03-02 02:30:00+00:00",
    ]
    assert read("a\n01/02/2024\n", dayfirst=True)["a"][0].month == 2
    assert read("a,b\n01/02/2024,01/13/2024\n")["a"][0].month == 1
    assert read("a,b\n2024-02-30,1.2.10\n") == {"a": ["2024-02-30"], "b": ["1.2.10"]}


def test_markers_among_text(read):
    with pytest.warns(NearkinWarning, match="'NA' for a missing value in 'sex'"):
        table = read("country,sex,age\nNA,male,NA\nFR,NA,3\nDE,?,4\n")
    assert (table["country"], table["sex"]) == (["NA", "FR", "DE"], ["male", None, None])
    assert read("alley,area\nNA,\nPaved,3\n")["alley"] == ["NA", "Paved"]  # Gaps here are blank.
    assert read("a,b\n?,-999\nx,1\n", missing="-999") == {"a": ["?", "x"], "b": [None, 1]}


def test_few_cells_with_decimal_commas(read):
    assert read("price\n1,9\n2\n") == {"price": [1.9, 2]}
    assert read("price;y\n2,5;a\n3,5;b\n")["price"] == [2.5, 3.5]


def test_a_missing_value_in_a_lone_column(read):
    assert read('x\n1\n""\n\n3\n') == {"x": [1, None, 3]}


def test_json_lines_as_python_writes_them(read):
    assert read('{"a": NaN}\n{"a": 1, "b": 2}\n', "t.jsonl") == {"a": [None, 1], "b": [None, 2]}
    with pytest.raises(InputError, match="Line 2 is not"):
        read('{"a": 1}\n{"a": \n', "t.jsonl")


def test_percentages(read):
    with pytest.warns(NearkinWarning, match="fractions"):
        assert read("a,b\n12.5%,1\n50%,2\n")["a"] == [0.125, 0.5]


def test_row_labels_as_r_writes_them(read):
    assert read('"a","b"\n"1",5,6\n"2",7,8\n') == {"column_1": [1, 2], "a": [5, 7], "b": [6, 8]}


def test_tabs_with_no_quoting(read):
    with pytest.warns(NearkinWarning, match="plain characters"):
        assert read('a\tb\n1\t"Big" Apple\n2\t"x\n')["b"] == ['"Big" Apple', '"x']


def test_a_file_is_the_same_in_stretches(read, monkeypatch):
    text = "a,b\n" + "".join(f'{row},"line\n{row}"\n\n' for row in range(300))
    whole = read(text)
    monkeypatch.setattr(delimited, "_STRETCH", 100)
    assert read(text) == whole
    with pytest.raises(InputError, match="Line 902 has 3 cell"):
        read(text + "1,2,3\n" + text[4:])


def test_other_formats(tmp_path):
    table = pl.DataFrame(EXPECTED | {"day": [datetime.date(2024, 1, 2), None, None]})
    table.write_parquet(tmp_path / "t.parquet")
    table.write_ipc(tmp_path / "t.arrow")
    table.write_json(tmp_path / "t.json")
    table.write_excel(tmp_path / "t.xlsx")
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(table.write_ndjson().encode("utf-8-sig")))
    for path in list(tmp_path.iterdir()):
        assert nearkin.read(path).equals(table), path
        path.write_bytes(path.read_bytes()[:-20])
        with pytest.raises(InputError, match=path.name):
            nearkin.read(path)
    np.save(tmp_path / "t.npy", np.arange(6).reshape(3, 2))
    assert nearkin.read(tmp_path / "t.npy")["column_2"].to_list() == [1, 3, 5]
    np.save(tmp_path / "t.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickle"):
        nearkin.read(tmp_path / "t.npy")


def test_a_workbook_as_people_keep_it(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = [
        ["x", "zip", "x"],
        [1 / 3, "007", 1e-12],
        [],
        ["NA", "010", 12345678901.25],
        [2, "1", 0],
    ]
    for row in [["Survey"], [], *rows]:
        book.active.append([None, *row])
    book.create_sheet("Other").append(["a"])
    book["Other"].append([5])
    book.save(path)
    with pytest.warns(NearkinWarning) as caught:
        table = nearkin.read(path).to_dict(as_series=False)
    assert table == {
        "x": [1 / 3, None, 2],
        "zip": ["007", "010", "1"],
        "x_2": [1e-12, 12345678901.25, 0],
    }
    assert "first sheet" in str(caught[0].message)
    assert nearkin.read(path, sheet="Other").item() == nearkin.read(path, sheet=2).item() == 5
    with pytest.raises(InputError, match="Did you mean 'Other'"):
        nearkin.read(path, sheet="other")


def test_a_missing_or_damaged_file(tmp_path, read):
    with pytest.raises(InputError, match=r"absent\.csv"):
        nearkin.read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"cut\.csv\.gz"):
        read(gzip.compress(CLEAN.encode())[:-9], "cut.csv.gz")


@pytest.mark.parametrize(
    ("name", "shape", "numbers"),
    [
        ("winequality-red.csv", (1599, 12), 12),
        ("pendigits.tra", (7494, 17), 17),
        ("letter-recognition.data", (20_000, 17), 16),
        ("adult.test.gz", (16_281, 15), 6),
        ("california_housing.csv.gz", (20_640, 10), 9),
        ("penguins_raw.csv", (344, 17), 7),
        ("AmesHousing.txt", (2930, 82), 37),
        ("kc_house_data.csv.gz", (21_613, 22), 21),
        ("goodbooks_books.csv.gz", (10_000, 23), 16),
        ("cities15000.txt.gz", (23_461, 19), 6),
    ],
)
def test_real_files(data, name, shape, numbers):
    with warnings.catch_warnings(action="ignore", category=NearkinWarning):
        table = nearkin.read(data / name)
    assert (table.shape, sum(kind.is_numeric() for kind in table.dtypes)) == (shape, numbers)
