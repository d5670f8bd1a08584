"""A file as people really save it gives the clean file's result, or a message that names the cause."""

import math
import statistics
import sys
import unicodedata

import pandas as pd
import pytest

from examples.helpers import lesson, readers
from examples.helpers.series import read_series
from examples.helpers.tables import DataError, read_text
from examples.helpers.tagged import read_tagged


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


REVIEWS = [("Good, really", 1), ("지루한 영화", 0), ("null", 0)]
REVIEW_FILES = {
    "NSMC": "id\tdocument\tlabel\n1\tGood, really\t1\n2\t지루한 영화\t0\n3\t\t1\n4\tnull\t0\n",
    "no header": "Good, really\t1\n지루한 영화\t0\nnull\t0",
    "commas": 'text,label\n"Good, really",1\n지루한 영화,0\nnull,0\n',
    "Excel": "\ufeffsep=;\r\nText;Label;\r\nGood, really;1;\r\n;;\r\n지루한 영화;0;\r\nnull;0;\r\n",
    "title": 'My reviews, May\n\nlabel, review\npositive, "Good, really"\nNEGATIVE, 지루한\xa0영화\n\nneg, null\n',
    "quoted tabs": '"text"\t"label"\n"Good, really"\t"1"\n"지루한 영화"\t"0"\n"null"\t"0"\n',
    "two files joined": "text\tlabel\nGood, really\t1\ntext\tlabel\n지루한 영화\t0\nnull\t0\n",
    "paragraphs": 'text,label\n"Good,\n\nreally",1\n"지루한\n\n\n영화",0\n"null\n",0\n',
    "paragraphs between tabs": 'label\ttext\n1\t"Good,\nreally"\n0\t"지루한\t영화"\n0\tnull\n',
    "label first, no header": "1|Good, really\r0|지루한 영화\r0|null\r",
    "a label of any name": "Review\tEnjoyed\nGood, really\t1\n지루한 영화\t0\nnull\t0\n",
    "names of any kind": "Fun;Remark\n1;Good, really\n0;지루한 영화\n0;null\n",
    "minus one": "Good, really\t+1\n지루한 영화\t-1\nnull\t−1\n",
    "Korean header": "리뷰;감성\nGood, really;긍정\n지루한 영화;부정\nnull;부정\n",
    "decomposed Hangul": unicodedata.normalize("NFD", "Good, really\t1\n지루한 영화\t0\nnull\t0"),
}


@pytest.mark.parametrize("form", REVIEW_FILES)
def test_reviews_are_the_same_in_every_form(saved, form):
    assert readers.read_reviews(saved(REVIEW_FILES[form])) == REVIEWS


def test_a_separator_inside_most_texts_is_not_the_files(saved):
    assert readers.read_reviews(saved("text,label\nlong; good,1\nshort; bad,0\n")) == [
        ("long; good", 1),
        ("short; bad", 0),
    ]


def test_quotation_marks_and_spaces_may_be_typed_by_hand(saved):
    path = saved('"Up" is fun,1\n"Long, dull" , "0" \n')
    assert readers.read_reviews(path) == [('"Up" is fun', 1), ("Long, dull", 0)]


def test_an_unpaired_quote_does_not_swallow_the_next_rows(saved):
    assert readers.read_reviews(saved('"so bad\t0\nfine\t1\nthe end"\t0\n')) == [
        ('"so bad', 0),
        ("fine", 1),
        ('the end"', 0),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "Go.\tVa !\nYes, Tom.\tOui, Tom.\n",
        "Go.\tVa !\tCC-BY 2.0 #1\nYes, Tom.\tOui, Tom.\tCC-BY 2.0 #2\n",
        'English,French\nGo.,Va !\n"Yes, Tom.","Oui, Tom."\n',
        'Q,A,label\nGo.,Va !,0\n"Yes, Tom.","Oui, Tom.",2\n',
        "Source sentence;Target text\nGo.;Va !\nYes, Tom.;Oui, Tom.\n",
        "Answer\tQuestion\nVa !\tGo.\nOui, Tom.\tYes, Tom.\n",
        "Lesson 1\tMay\n\tEnglish sentences\tfr_text\n0\tGo.\tVa !\n1\tYes, Tom.\tOui, Tom.\n",
        "id;Target;Source\n1;Va !;Go.\n2;Oui, Tom.;Yes, Tom.\n",
    ],
)
def test_pairs_are_the_same_in_every_form(saved, content):
    assert readers.read_pairs(saved(content)) == [("Go.", "Va !"), ("Yes, Tom.", "Oui, Tom.")]


def test_the_first_row_of_a_word_list_is_a_pair(saved):
    assert readers.read_pairs(saved("cat,chat\ndog,chien\n")) == [("cat", "chat"), ("dog", "chien")]


@pytest.mark.parametrize(
    "content",
    [
        'mr,ref\n"sky[Rainy], wind[very calm]","Wet, but still."\n',
        "Sentence\tCondition\nWet, but still.\tsky [rainy],wind[ very calm ]\n",
    ],
)
def test_conditions_become_slots_and_values(saved, content):
    assert readers.read_descriptions(saved(content)) == [({"sky": "rainy", "wind": "very calm"}, "Wet, but still.")]


@pytest.mark.parametrize(
    "content",
    [
        "Ann\tB-PER\nLee\tI-PER\nSeoul\tB-LOC\n\n-DOCSTART-\tO\n\n#\tO\nBo\tB-PER\nAl\tB-PER\n",
        "Ann I-PER\r\nLee I-PER\r\nSeoul I-LOC\r\n \r\n\r\n-DOCSTART- O\r\n# O\r\nBo I-PER\r\nAl B-PER",
        "-DOCSTART- -X- O\n\n# id = 1\nAnn N b-per\nLee N i-per\nSeoul N b-loc\n"
        "-DOCSTART- -X- O\n\n# S o\nBo N b-per\nAl N b-per\n\n",
    ],
)
def test_every_name_starts_with_b_whatever_the_scheme(saved, content):
    assert read_tagged(saved(content)) == [
        [[("Ann", "B-PER"), ("Lee", "I-PER"), ("Seoul", "B-LOC")]],
        [[("#", "O"), ("Bo", "B-PER"), ("Al", "B-PER")]],
    ]


TAGGED = [[("Bo", "B-PER"), ("Al", "B-PER"), ("ran", "O")], [("La", "B-LOC"), ("Paz", "I-LOC"), ("3", "O")]]
TAGGED_FILES = {
    "BIOES": "Bo S-PER\nAl S-PER\nran O\n\nLa B-LOC\nPaz E-LOC\n3 O",
    "BILOU": "Bo U-PER\nAl U-PER\nran O\n\nLa B-LOC\nPaz L-LOC\n3 O",
    "IOE": "Bo E-PER\nAl I-PER\nran O\n\nLa I-LOC\nPaz I-LOC\n3 O",
    "numbered": "1 Bo B-PER\n2 Al B-PER\n3 ran O\n\n1 La B-LOC\n2 Paz I-LOC\n3 3 O",
    "comments, more columns": "# newdoc id = 1\n# text = Bo\n1\tBo\tB-PER\t-\n2\tAl\tB-PER\t-\n3\tran\tO\t-\n\n"
    "## second\tone\n1\tLa\tB-LOC\tx\n2\tPaz\tI-LOC\tx\n3\t3\tO\t-",
    "noun phrases": "Bo B-NP B-PER\nAl I-NP B-PER\nran B-VP O\n\nLa B-NP B-LOC\nPaz I-NP I-LOC\n3 B-NP O",
    "inner names": "Bo B-PER O\nAl B-PER O\nran O O\n\nLa B-LOC O\nPaz I-LOC B-OTH\n3 O O",
    "tag first": "B-PER\tBo\nB-PER\tAl\nO\tran\n\nB-LOC\tLa\nI-LOC\tPaz\nO\t3",
    "quoted": '"Bo"\t"B-PER"\n"Al"\t"B-PER"\n"ran"\t"O"\n\n"La"\t"B-LOC"\n"Paz"\t"I-LOC"\n"3"\t"O"',
    "a sentence's name on its first word": "Sentence #,Word,POS,Tag\nS 1,Bo,N,B-per\n,Al,N,B-per\n,ran,V,O\n"
    "S 2,La,N,B-loc\n,Paz,N,I-loc\n,3,CD,O",
    "a sentence's number on every word": "sentence_id\twords\tlabels\n0\tBo\tB-PER\n0\tAl\tB-PER\n0\tran\tO\n"
    "1\tLa\tB-LOC\n1\tPaz\tI-LOC\n1\t3\tO",
    "spreadsheet": "My names,\n,\nWord,Tag\nBo,B-PER\nAl,B-PER\nran,O\n,\nLa,B-LOC\nPaz,I-LOC\n3,O",
}


@pytest.mark.parametrize("form", TAGGED_FILES)
def test_tagged_words_are_the_same_in_every_form(saved, form):
    assert read_tagged(saved(TAGGED_FILES[form])) == [TAGGED]


def test_between_tabs_a_word_may_be_a_space_or_hold_one(saved):
    assert read_tagged(saved("해\tO\n \tO\n달\tO\n\nLa Paz\tB-LOC\n\tO\n")) == [
        [[("해", "O"), (" ", "O"), ("달", "O")], [("La Paz", "B-LOC"), (" ", "O")]]
    ]


SERIES_FILES = {
    "a row for each level": "Price,Level\nTicker,X\nDate,\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n",
    "a column for each part": "Year,Month,Day,level\n2024,1,2,1.5\n2024,1,3,.\n2024,1,4,-2\n",
    "index with no name": ",level\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n",
    "short years": "day,level\n2-Jan-24,$1.50\n3-Jan-24,\n4-Jan-24,-$2.00\n",
    "words": "day;level\nTuesday, January 2, 2024;1.5\nJan 3rd 2024;\n4 January 2024;-2\n",
    "time of day": "date,time,level\n2024. 1. 2.,9:00 AM,1.5\n2024. 1. 3.,13:00,\n2024. 1. 4.,09:00:00,-2\n",
    "long preamble": "# gauge 7, river\n" * 30 + "day,level\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n",
    "east of Greenwich": "date,level\n2024-01-02 00:00+09:00,1.5\n2024-01-03 00:00+09:00,\n2024-01-04 00:00+09:00,-2\n",
    "west of Greenwich": "date,level\n2024-01-02T23:00-0500,1.5\n2024-01-03T23:00-0500,\n2024-01-04T23:00-0400,-2\n",
    "footer": "date,level\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n\nThe river, daily, 2023-2024\n",
    "clean": "date,level\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n",
    "compact dates": "when,level\n20240102,1.5\n20240103,NA\n20240104,-2\n",
    "month first": "date,level\n01/02/2024,1.5\n01/03/2024,\n01/04/2024,-2\n",
    "day first, decimal comma": "Datum;Level\n02.01.2024;1,5\n03.01.2024;\n04.01.2024;−2\n",
    "Korean dates": "날짜,level\n2024년 1월 2일,1.5\n2024년 1월 3일(수),\n2024년 1월 4일,-2\n",
    "newest first": "date,level\n4 Jan 2024,-2\n3 Jan 2024,n/a\n2 Jan 2024,1.5\n",
    "shuffled": "date,level\n2024-01-03,\n2024-01-04,-2\n2024-01-02,1.5\n",
    "title, remarks": "River, daily\n\nremark,Level,Date\nok,1.5,2024/01/02\nlost,,2024/01/03\n,-2,2024/01/04\n",
}


@pytest.mark.parametrize("form", SERIES_FILES)
def test_a_series_is_the_same_in_every_form(saved, form):
    series = read_series(saved(SERIES_FILES[form]))
    assert list(series.index.strftime("%Y-%m-%d")) == ["2024-01-02", "2024-01-03", "2024-01-04"]
    assert series.tolist() == pytest.approx([1.5, math.nan, -2], nan_ok=True)


@pytest.mark.parametrize(
    "months",
    [
        "date 2023-01-01 2023-02-01 2023-03-01",
        "date 2023/1/1 2023/2/1 2023/3/1",
        "month Jan-23 Feb-23 Mar-23",
        "month 23-Jan 23-Feb 23-Mar",
        "month 2023년1월 2023년2월 2023년3월",
        "month 202301 202302 202303",
        "month 2023.01 2023.02 2023.03",
        "month 01/2023 02/2023 03/2023",
        "month 2023M01 2023M02 2023M03",
        "year,month 2023,1 2023,2 2023,3",
        "month,year January,2023 February,2023 March,2023",
    ],
)
def test_months_are_the_same_in_every_spelling(saved, capsys, months):
    header, *rows = months.split()
    series = read_series(saved(f"{header},n\n" + "".join(f"{row},{n}\n" for n, row in enumerate(rows))))
    assert series.rename(index=str).to_dict() == {f"2023-0{n + 1}-01 00:00:00": n for n in range(3)}
    assert "0 gaps" in capsys.readouterr().out


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%Y-%m-%d", "%d %b %y"]
)
@pytest.mark.parametrize("interval", ["D", "MS", "W", "YS"])
def test_a_series_long_enough_to_train_on_shows_the_order_of_its_dates(saved, spelling, interval):
    dates = pd.date_range("1970-01-01" if interval == "YS" else "2001-01-01", periods=60, freq=interval)
    series = read_series(saved("date,n\n" + "".join(f"{date:{spelling}},1\n" for date in dates)))
    assert list(series.index) == list(dates)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("first_year", [1948, 1967, 1998])
@pytest.mark.parametrize("spelling", ["{0:%b-%y}", "{0:%d/%m/%y}", "{0.year}.{0.month}", "{0.month}.{0.year}"])
def test_months_keep_their_order_across_any_year(saved, spelling, first_year, newest_first):
    months = pd.date_range(f"{first_year}-01-01", periods=40, freq="MS")
    rows = [f"{spelling.format(month)},{n}\n" for n, month in enumerate(months)]
    series = read_series(saved("when,n\n" + "".join(rows[::-1] if newest_first else rows)))
    assert series.to_dict() == dict(zip(months, range(40), strict=True))
    assert series.tolist() == list(range(40))


@pytest.mark.parametrize(
    "content",
    [
        "n\n3.5\n1.5\n2.5\n",
        "sold,n\n7000,3.5\n3000,1.5\n5000,2.5\n",
        "sold,n\n9,3.5\n8,1.5\n7,2.5\n",
        "date,hour,minute,n\n2021-05-01,9,5,3.5\n2021-05-01,9,35,1.5\n2021-05-01,10,5,2.5\n",
        "time,n\n2021-10-31 02:30+02:00,3.5\n2021-10-31 02:00+01:00,1.5\n2021-10-31 02:30+01:00,2.5\n",
    ],
)
def test_rows_in_order_stay_in_order(saved, content):
    assert read_series(saved(content), "n").tolist() == [3.5, 1.5, 2.5]


def test_the_option_that_a_refusal_names_settles_it(saved):
    pairs = [("Go.", "Va !"), ("Hi.", "Salut.")]
    assert readers.read_pairs(saved("a-1\tGo.\tVa !\na-2\tHi.\tSalut.\n"), columns="2,3") == pairs
    assert readers.read_pairs(saved("New,Old\nVa !,Go.\nSalut.,Hi.\n"), columns="old, new") == pairs
    assert readers.read_reviews(saved("text,fun,sad\nfine,1,0\n"), columns="text,sad") == [("fine", 0)]
    assert readers.read_descriptions(saved("a,b\nsky[wet],Wet.\n"), columns="a,b") == [({"sky": "wet"}, "Wet.")]
    for header, columns in (("", "1,3"), ("form outer inner\n", "form,inner")):
        tagged = read_tagged(saved(header + "a O B-X\nb O O\n\nc O O\nd O O\n"), columns=columns)
        assert tagged[0][0] == [("a", "B-X"), ("b", "O")]
    assert read_series(saved("Site,Year,n\nA,1990,1\nB,1990,2\nB,1991,4\n"), where="site=B").tolist() == [2, 4]
    assert read_series(saved("sold,n\n1990,1\n1850,2\n2010,3\n"), time="sold").tolist() == [2, 1, 3]


def test_neighbours_with_one_bare_tag_are_one_name(saved):
    assert read_tagged(saved("La NNP CITY\nPaz NNP CITY\nBo NNP PERSON\n\nAl NNP PERSON\nran VBD O\n")) == [
        [[("La", "B-CITY"), ("Paz", "I-CITY"), ("Bo", "B-PERSON")], [("Al", "B-PERSON"), ("ran", "O")]]
    ]


def test_the_note_names_the_order_that_was_used(saved, capsys):
    read_series(saved("date,n\n2020.9,1\n2020.10,2\n2020.11,3\n"))
    assert "are read as year, month." in capsys.readouterr().out


def test_dates_are_found_beside_a_row_number(saved):
    series = read_series(saved("Nr;Tag;Wert\n1;14.01.2024;7\n2;13.01.2024;5\n"), "Wert")
    assert series.tolist() == [5, 7]


def test_a_level_joins_the_name_where_two_columns_share_it(saved):
    path = saved("Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-01-02,1,2,3,4\n")
    assert read_series(path, "Close B").tolist() == [2]


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ("998", '"1,002"')),
        (";", ("998.0", "1,002")),
        (";", ("998,0", "1.002")),
        (";", ("998", "1 002,00")),
        (";", ("998,0", "1.002,0")),
    ],
)
def test_thousands_are_read_where_the_file_settles_them(saved, separator, cells):
    content = "year;n\n1700;{}\n1701;{}\n".replace(";", separator).format(*cells)
    assert read_series(saved(content)).tolist() == [998, 1002]


FILES = [
    (read_text, "영화\n끝", ["4 characters in 2 lines", "the first: '영화"]),
    (
        readers.read_reviews,
        "id,text,label\n1,영화,1\n2,,0\n",
        ["1 reviews, 0 negative and 1 positive", "'text' and 'label', from line 2", "1 left out", "('영화', 1)"],
    ),
    (
        readers.read_pairs,
        "A film.\t영화\nGo.\t가\n",
        ["2 pairs", "columns 1 and 2, from line 1", "('A film.', '영화')"],
    ),
    (readers.read_descriptions, "mr,ref\na[b],비\na[b],눈\n", ["2 sentences for 1 conditions", "({'a': 'b'}, '비')"]),
    (read_tagged, "1 해 B-X\n2 달 O\n\n1 a O\n2 b O", ["2 sentences, 4 words", "from column 2", "해/B-X 달/O"]),
    (
        read_series,
        "날짜,값\n1/1/2020,0.0008\n1/2/2020,\n1/3/2020,-99\n1/9/2020,1\n",
        [
            "3 values and 1 empty",
            "'날짜' and '값'",
            "lowest is -99",
            "1 gap in time, the longest from 2020-01-03 to 2020-01-09",
            "read as month, day, year",
            "the first: 0.0008 at 2020-01-01",
        ],
    ),
]


@pytest.mark.parametrize("encoding", ["utf-8", "cp949", "utf-16"])
@pytest.mark.parametrize(("reader", "content", "facts"), FILES, ids=[reader.__name__ for reader, *_ in FILES])
def test_each_reader_prints_what_it_read_in_the_encoding_named(saved, capsys, reader, content, facts, encoding):
    reader(saved(content.encode(encoding)), encoding=encoding)
    printed = capsys.readouterr().out
    assert [fact for fact in facts if fact not in printed] == []


def test_an_unknown_encoding_is_named(saved, monkeypatch, capsys):
    with pytest.raises(DataError, match="'hex' is not a known encoding"):
        read_text(saved("ab"), encoding="hex")
    monkeypatch.setattr(sys, "argv", ["tutorial", "--encoding", "ansi-ish"])
    with pytest.raises(SystemExit):
        lesson.start("tutorial")
    assert "'ansi-ish' is not a known encoding" in capsys.readouterr().err


def test_a_quick_run_on_reviews_sorted_by_label_trains_on_both(saved, notebook):
    path = saved("".join(f"영화 {n}\t{n // 5000}\n" for n in range(10_000)).encode("cp949"))
    names = notebook(8, f"--data={path}", "--encoding=cp949", until="train")
    assert len(names["train"]) < 8000
    assert 0.4 < statistics.mean(label for _, label in names["train"]) < 0.6


def test_errors_keep_their_significant_digits():
    assert [lesson.significant(x) for x in (0.000031234, 2.84567, 123456.0)] == ["0.00003123", "2.846", "123500"]


def test_a_column_is_chosen_by_name_in_any_case(saved):
    series = read_series(saved('"YEAR","LOW","HIGH"\n1700,1,5\n1701,2,11\n'), "High")
    assert series.to_dict() == {1700: 5, 1701: 11}


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_text, " \n", "empty"),
        (read_text, "영화".encode("cp949"), "line 1: the byte 0xbf is not UTF-8.*--encoding"),
        (read_text, "film".encode("utf-16-le"), "zero bytes.*--encoding"),
        (readers.read_reviews, 'text,label\n"a\nb",1\nmeh,2\n', "line 4: '2' is not a label"),
        (readers.read_reviews, 'text,label\n"so bad,0\n"well, fine",1\n', "line 2: .*quotation marks"),
        (readers.read_reviews, "fine,1\nwell, no,0\n", "line 2: 'well' starts a row with more or fewer"),
        (readers.read_pairs, "left,right\nGo.,Va !\n", "line 1: 'left, right' may be a header.*--columns"),
        (readers.read_pairs, "my text,your text,n\nGo.,Va !,1\n", "line 1: .* starts 3 columns.*--columns"),
        (read_tagged, "a O\nLa Paz B-LOC\nb O\n", "line 2: 'La Paz B-LOC' is not 2 columns"),
        (read_series, "year;n\n1700;987\n1701;1.002\n", "line 3: '1.002' may have thousands"),
        (read_series, "year;n\n1700;1,5\n1701;2.5\n", "line 3: '2.5' has a decimal point, but line 2"),
        (read_series, "year,n\n1700,5\n1701,inf\n", "line 3: 'inf' is not a plain number"),
        (read_series, "date,n\n01/02/2024,5\n02/01/2024,6\n", "line 3: '02/01/2024' .* two ways"),
        (read_series, "date,n\n13/01/2024,5\n14/01/2024,6\n01/15/2024,7\n", "line 4: '01/15/2024' is not"),
        (read_series, "date,n\n2024-01-12,5\n2024-13-01,6\n", "line 3: '2024-13-01' is not"),
        (readers.read_reviews, "just some\nlines of prose\n", "no columns"),
        (readers.read_reviews, "text,stars\nfine,4\n", "no column of labels.*--columns"),
        (readers.read_reviews, "text,label\n", "no rows"),
        (readers.read_reviews, "text,label\n,1\n,0\n", "'text' is empty"),
        (readers.read_reviews, "text,label\nfine,1\n\nmeh,2\n", "line 4: '2' is not a label"),
        (readers.read_reviews, "label,text\n1,fine\n0,well, no\n", "line 3: 'no' lies beyond"),
        (readers.read_reviews, 'text,label\n"fine,1\nbad,0\n', "quotation marks"),
        (readers.read_pairs, "Go.\tVa !\nHi.\t\nRun.\tCours.\n", "line 2: 'Hi.' has no translation"),
        (
            readers.read_pairs,
            "Go.,Va !\nYes, Tom.,Oui.\nRun.,Cours.\n",
            "line 2: 'Yes' starts a row with more",
        ),
        (readers.read_pairs, "1\tGo.\n2\tHi.\n", "holds numbers or ids.*--columns"),
        (readers.read_pairs, "a-1\tGo.\tVa !\na-2\tHi.\tSalut.\n", "starts 3 columns.*--columns"),
        (readers.read_pairs, "Old line,New line\nGo.,Va !\nHi.,Salut.\n", "may be a header.*--columns"),
        (readers.read_reviews, "text,label\nfine,1\nmeh,0\nbad,-1\n", "line 3: '0' is a third label"),
        (readers.read_reviews, "text,fun,sad\nfine,1,0\nbad,0,1\n", "could be the label.*--columns"),
        (readers.read_reviews, "shop,label\n" + "north,1\nnorth,0\n" * 4, "could be the text.*--columns"),
        (readers.read_reviews, "who,what,fun\nBo,fine,1\nAl,bad,0\n", "could be the text.*--columns"),
        (read_series, "Site,Year,n\nA,1990,1\nB,1990,2\nA,1991,3\nB,1991,4\n", 'column .Site.*--where "Site=A"'),
        (read_tagged, "Word,Tag\n", "no rows below the header"),
        (read_series, "time,n\n09:00,1\n09:30,2\n", "line 2: '09:00' is not a year or a date"),
        (read_series, "Month,n\nFeb-69,1\nNov-68,2\nJan-69,3\n", "line 3: 'Nov-68' is not in order"),
        (read_series, "date,n\n1999.52,1\n2000.9,2\n2000.10,3\n", "line 4: '2000.10' is not in order"),
        (read_series, "sold,n\n1990,1\n1850,2\n2010,3\n", "'sold' may hold times or values.*--time"),
        (readers.read_descriptions, "mr,ref\nsky=rainy,Wet.\n", "line 2: 'sky=rainy' is not a condition"),
        (readers.read_descriptions, "a,b\nsky[rainy],Wet.\n", "'mr' and 'ref'"),
        (read_tagged, "Ann B-PER\nsings VERB\n", "line 2"),
        (read_tagged, "Ann B-PER\n\nsings O\n\n", "no sentences"),
        (read_series, "1700,5\n1701,11\n", "must name the columns"),
        (read_series, "year,low,high\n1700,1,5\n", "--column: low, high"),
        (read_series, "year;n\n1700;1,234\n1701;987\n", "line 2: '1,234' may have thousands or decimals"),
        (read_series, "year,n\n1700,5\n1701,6\nTotal,11\n", "line 4: 'Total' is not a year"),
        (read_series, "year,n\n1700,5\n1700,6\n", "line 3: '1700' is a time that an earlier row has"),
        (read_series, "date,n\n02/03/2024,5\n03/02/2024,6\n01/01/2024,7\n", "not in order"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(saved, reader, content, cause):
    path = saved(content)
    with pytest.raises(DataError, match=cause) as raised:
        reader(path)
    assert str(raised.value).startswith(str(path)) and "\n" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read_series(tmp_path / "absent.csv")
