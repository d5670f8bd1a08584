"""A file as people really save it gives the clean file's result, or a message that names the cause."""

import math
import unicodedata

import pytest

from examples.helpers import readers
from examples.helpers.tables import DataError, read_text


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
    "decomposed Hangul": unicodedata.normalize("NFD", "Good, really\t1\n지루한 영화\t0\nnull\t0"),
}


@pytest.mark.parametrize("form", REVIEW_FILES)
def test_reviews_are_the_same_in_every_form(saved, form):
    assert readers.read_reviews(saved(REVIEW_FILES[form])) == REVIEWS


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
        "id;Target;Source\n1;Va !;Go.\n2;Oui, Tom.;Yes, Tom.\n",
    ],
)
def test_pairs_are_the_same_in_every_form(saved, content):
    assert readers.read_pairs(saved(content)) == [("Go.", "Va !"), ("Yes, Tom.", "Oui, Tom.")]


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
    assert readers.read_tagged(saved(content)) == [
        [[("Ann", "B-PER"), ("Lee", "I-PER"), ("Seoul", "B-LOC")]],
        [[("#", "O"), ("Bo", "B-PER"), ("Al", "B-PER")]],
    ]


SERIES_FILES = {
    "clean": "date,level\n2024-01-02,1.5\n2024-01-03,\n2024-01-04,-2\n",
    "compact dates": "when,level\n20240102,1.5\n20240103,NA\n20240104,-2\n",
    "month first": "date,level\n01/02/2024,1.5\n01/03/2024,\n01/04/2024,-2\n",
    "day first, decimal comma": "Datum;Level\n02.01.2024;1,5\n03.01.2024;\n04.01.2024;−2\n",
    "Korean dates": "날짜,level\n2024년 1월 2일,1.5\n2024년 1월 3일,\n2024년 1월 4일,-2\n",
    "newest first": "date,level\n4 Jan 2024,-2\n3 Jan 2024,n/a\n2 Jan 2024,1.5\n",
    "shuffled": "date,level\n2024-01-03,\n2024-01-04,-2\n2024-01-02,1.5\n",
    "title, remarks": "River, daily\n\nremark,Level,Date\nok,1.5,2024/01/02\nlost,,2024/01/03\n,-2,2024/01/04\n",
}


@pytest.mark.parametrize("form", SERIES_FILES)
def test_a_series_is_the_same_in_every_form(saved, form):
    series = readers.read_series(saved(SERIES_FILES[form]))
    assert list(series.index.strftime("%Y-%m-%d")) == ["2024-01-02", "2024-01-03", "2024-01-04"]
    assert series.tolist() == pytest.approx([1.5, math.nan, -2], nan_ok=True)


def test_a_column_is_chosen_by_name_in_any_case(saved):
    series = readers.read_series(saved('"YEAR","LOW","HIGH"\n1700,1,5\n1701,2,11\n'), "High")
    assert series.to_dict() == {1700: 5, 1701: 11}


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_text, " \n", "empty"),
        (read_text, "영화".encode("cp949"), "not UTF-8"),
        (readers.read_reviews, "just some\nlines of prose\n", "no columns"),
        (readers.read_reviews, "text,stars\nfine,4\n", "must name a column 'label'"),
        (readers.read_reviews, "text,label\n", "no rows"),
        (readers.read_reviews, "text,label\n,1\n,0\n", "'text' is empty"),
        (readers.read_reviews, "text,label\nfine,1\n\nmeh,2\n", "row 4: '2' is not a label"),
        (readers.read_reviews, "label,text\n1,fine\n0,well, no\n", "row 3 has more cells"),
        (readers.read_reviews, 'text,label\n"fine,1\nbad,0\n', "quotation marks"),
        (readers.read_pairs, "Go.\tVa !\nHi.\t\nRun.\tCours.\n", "row 2: 'Hi.' has no translation"),
        (readers.read_pairs, "Go.,Va !\nYes, Tom.,Oui.\nRun.,Cours.\n", "row 2: 'Yes' has more or fewer cells"),
        (readers.read_pairs, "1\tGo.\tVa !\n2\tHi.\tSalut.\n", "holds numbers"),
        (readers.read_descriptions, "mr,ref\nsky=rainy,Wet.\n", "row 2: 'sky=rainy' is not a condition"),
        (readers.read_descriptions, "a,b\nsky[rainy],Wet.\n", "'mr' and 'ref'"),
        (readers.read_tagged, "Ann B-PER\nsings VERB\n", "line 2"),
        (readers.read_tagged, "Ann B-PER\n\nsings O\n\n", "no sentences"),
        (readers.read_series, "1700,5\n1701,11\n", "must name the columns"),
        (readers.read_series, "year,low,high\n1700,1,5\n", "--column: low, high"),
        (readers.read_series, "year;n\n1700;1,234\n1701;987\n", "row 2: '1,234' is not a plain number"),
        (readers.read_series, "year;n\n1700;1,5\n1701;1.234,5\n", "row 3: '1.234,5' has a point"),
        (readers.read_series, "year,n\n1700,5\n1701,6\nTotal,11\n", "row 4: 'Total' is not a year"),
        (readers.read_series, "year,n\n1700,5\n1700,6\n", "row 3: '1700' is a time that an earlier row has"),
        (readers.read_series, "date,n\n02/02/2024,5\n03/03/2024,6\n01/01/2024,7\n", "not in order"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(saved, reader, content, cause):
    path = saved(content)
    with pytest.raises(DataError, match=cause) as raised:
        reader(path)
    assert str(raised.value).startswith(str(path)) and "\n" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        readers.read_series(tmp_path / "absent.csv")
