import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.formats.table import csv_line, read_table
from sim.support.errors import InputError

CLEAN = "name,s0,time_us\na,128,14.25\nb,256,1500.5\n"


def rows(text):
    return read_table(text, "f", ["name", "s0", "time_us"], max_rows=10).rows


def values(text):
    found = []
    for row in rows(text):
        with row.located():
            row.check_width(["time_us"])
            found.append((row.text("name"), row.text("s0"), row.number("time_us")))
    return found


SAVED_AS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header spelling": CLEAN.replace("name,s0,time_us", " Name , S0,Time (µs)"),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Sweep of May, S0, board 2\n" + CLEAN,
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("b,", "name,s0,time_us\nb,"),
    "joined, in another order": "name,s0,time_us\na,128,14.25\nSecond run\ntime_us,name,s0\n1500.5,b,256\n",
    "comment and fence": "```csv\n" + CLEAN + "# done\n```\n",
    "total": CLEAN + "Total,384,1514.75\n",
    "thousands": CLEAN.replace("1500.5", '"1,500.50"'),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_reads_as_the_clean_file(text):
    assert values(text) == [("a", "128", 14.25), ("b", "256", 1500.5)]


def test_rows_know_their_lines():
    assert [row.line for row in rows('Title\n\nname,s0\n"two\nlines",1\n\nb,2\n')] == [4, 7]


@pytest.mark.parametrize("name", ["total", "#1", "s0"])
def test_a_name_does_not_hide_its_row(name):
    assert values(f"{CLEAN}{name},512,3\n")[-1] == (name, "512", 3)


def test_no_header():
    assert read_table("a,b\n1,2\n", "f", ["s0"], max_rows=10) is None


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("s0,time_us\n1,23.420\n", 23.42),
        ("s0;time_us\n1;23,420\n", 23.42),
        ("s0\ttime_us\n1\t23,420\n2\t0,5\n", 23.42),
        ("s0;time_us\n1;1.234,5\n", 1234.5),
        ("s0,time_us\n1,N/A\n", None),
    ],
)
def test_decimal_mark(text, time):
    assert values(text)[0][2] == time


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('s0,time_us\n1,"1,234"\n', "line 2: time_us = 1,234 is ambiguous"),
        ("s0;time_us\n1;0,5\n2;1.234\n", "line 3: time_us = 1.234 is ambiguous"),
        ("s0,time_us,TIME_US\n1,2,3\n", "line 2: ambiguous: .* 'time_us' = '2' and 'TIME_US' = '3'"),
        ("s0,time_us\n1,14,25\n", "line 2: the row has 3 cells and the header 2"),
        ("s0,time_us\n1,2\n3\n", "line 3: the row has only 1 of"),
        ('s0,time_us\n1,"2\n3,4\n', "line 2: a quote is misplaced or not closed"),
        ("s0,time_us\n1,1e999\n", "line 2: time_us must be a number"),
        ("s0\n" + "1\n" * 11, "line 12: the file is past the limit of 10 rows"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=f"^f, {message}"):
        values(text)


def test_formulas_stay_text_and_numbers_stay_numbers():
    line = csv_line(["=1+1", "+a", "-a", "@a", "\ta", "\ra", "a,b", -1.5, 7, True, None])
    assert line == "'=1+1,'+a,'-a,'@a,'\ta,\"'\ra\",\"a,b\",-1.5,7,1,\n"


@given(st.text("=+-@'\",;#\t\r\n a1", max_size=6).map(lambda start: start + "x"))
def test_names_round_trip(name):
    written = csv_line(["name", "s0"]) + csv_line([name, 1])
    assert rows(written)[0].text("name") in (name, name.strip())
    assert name[0] in " \n" or rows(written)[0].text("name") == name
