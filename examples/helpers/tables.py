"""Text files and tables as people save them: any usual separator, empty rows, a title above the header."""

import csv
import io
import math
import re
import unicodedata
from pathlib import Path

import pandas as pd

FilePath = str | Path

# (separator, whether quotation marks can join lines). Corpora with tabs hold unpaired quotation marks.
# The first is also the choice for a file of one column, which no separator splits.
_DIALECTS = (("\t", False), ("\t", True), (";", True), ("|", True), (",", True))
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class DataError(SystemExit):
    """A file that cannot be used. A script stops with this one line, and no traceback."""

    def __init__(self, path: FilePath, problem: str) -> None:
        super().__init__(f"{path}: {problem}")


def refusal(path: FilePath, line: int, value: str, problem: str) -> DataError:
    return DataError(path, f"line {line}: {value[:40]!r} {problem}")


def first_row_refusal(path: FilePath, cells: pd.DataFrame, problem: str) -> DataError:
    filled = filter(None, cells.iloc[0])
    return refusal(path, cells.index[0], ", ".join(filled), problem)


def require(path: FilePath, column: pd.Series, good: pd.Series, problem: str) -> None:
    """Stop at the first cell of the column that is not `good`."""
    if not good.all():
        line = good.idxmin()
        raise refusal(path, line, column[line], problem)


def report(path: FilePath, summary: str, first: object, *notes: str) -> None:
    """Print what was read, so that a misread shows before the training starts."""
    print(f"Read {Path(path).name}: {summary}")
    for note in filter(None, notes):
        print(f"  {note}")
    shown = str(first)
    if len(shown) > 200:
        shown = shown[:200] + "…"
    print(f"  the first: {shown}")


def origin(*columns: pd.Series) -> str:
    """Where in their file the columns lie, for `report`."""
    names = " and ".join(_quoted_if_text(column.name) for column in columns)
    return f"columns {names}, from line {columns[0].index[0]}"


def _quoted_if_text(name: object) -> str:
    return repr(name) if isinstance(name, str) else str(name)


def decoded(path: FilePath, encoding: str) -> str:
    """The file's text, with plain line ends."""
    advice = "Name its encoding with --encoding, such as cp949, cp1252 or utf-16. Save a workbook as CSV first."
    try:
        text = Path(path).read_bytes().decode(encoding)
    except OSError as error:
        raise DataError(path, error.strerror or str(error)) from None
    except LookupError:
        raise DataError(path, f"{encoding!r} is not a known encoding. {advice}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        value = error.object[error.start]
        raise DataError(path, f"line {line}: the byte {value:#04x} is not {encoding.upper()} text. {advice}") from None
    if "\0" in text:
        raise DataError(path, f"it holds zero bytes, so it is not {encoding.upper()} text. {advice}")
    text = re.sub(r"\r*\n|\r", "\n", text.replace("\ufeff", ""))  # joined files have a byte-order mark each
    if not text.strip():
        raise DataError(path, "the file is empty")
    return unicodedata.normalize("NFC", text)  # macOS may spell one Hangul syllable as three characters


def read_text(path: FilePath, at_least: int = 1, encoding: str = "utf-8") -> str:
    """The whole file as one string."""
    text = decoded(path, encoding)
    if len(text) < at_least:
        raise DataError(path, f"it has {len(text):,} characters, and at least {at_least:,} are needed")
    report(path, f"{len(text):,} characters in {len(text.splitlines()):,} lines", repr(text[:60]))
    return text


def read_cells(path: FilePath, encoding: str = "utf-8") -> pd.DataFrame:
    """The file's cells as strings, by line and column from 1, without titles, empty rows and empty columns.

    The separator is kept in `attrs`.
    """
    text = decoded(path, encoding)
    text = re.sub(r'\A"?sep=.*', "", text)  # Excel's hint
    separator, is_quoted = max(_DIALECTS, key=lambda dialect: _evenness(text, *dialect))
    cells = split(path, text, separator, is_quoted)
    if cells.empty:
        raise DataError(path, "every cell is empty")
    goes_past_first_cell = (_without_empty_columns(cells).iloc[:, 1:] != "").any(axis=1)  # a title does not
    cells = _without_empty_columns(cells.loc[goes_past_first_cell.idxmax() :])
    cells.attrs["separator"] = separator
    return cells


def _without_empty_columns(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.loc[:, (cells != "").any()]


def split(path: FilePath, text: str, separator: str, is_quoted: bool) -> pd.DataFrame:
    """The rows that are not empty, by the line on which each starts. Columns count from 1."""
    starts_with_quotation = f'(?<![^{separator}\n])(?= *"[^"{separator}\n]+" *[^"{separator}\n ])'  # "Up" is fun
    text = re.sub(starts_with_quotation, "\N{NO-BREAK SPACE}", text)  # so pandas takes these marks as text
    rows = _outline(text, separator, is_quoted)
    if is_quoted:
        is_open = rows.str.contains(f'(?:^|[{separator}]) *"')
        lines = pd.Series(text.split("\n")).rename(lambda index: index + 1)
        problem = 'has stray quotation marks. They go around a whole cell, and "" stands for one inside it.'
        require(path, lines, ~is_open, problem)
        text = re.sub(f'" +(?=[{separator}\n]|$)', '"', text)  # pandas allows spaces before a cell, but not after it
    width = rows.str.count(f"[{separator}]").max() + 1
    try:
        cells = pd.read_csv(
            io.StringIO(text + "\n"),
            sep=separator,
            names=range(1, width + 1),
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            dtype=object,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="python",  # the C engine can overflow its buffer on rows of unequal length
        )
    except pd.errors.ParserError as error:
        raise DataError(path, f"it is not a table: {error}") from None
    cells = cells.set_axis(rows.index).fillna("")
    if not is_quoted:
        cells = cells.map(unquoted)
    cells = cells.map(lambda cell: " ".join(cell.split()))
    return cells[(cells != "").any(axis=1)]


def _outline(text: str, separator: str, is_quoted: bool) -> pd.Series:
    """The rows by line, with an x for each quoted cell. pandas reports neither a row's line nor its length."""
    if is_quoted:
        quoted_cell = f"(?<![^{separator}\n]) *{_QUOTED.pattern} *(?![^{separator}\n])"
        text = re.sub(quoted_cell, lambda cell: "x" + "\r" * cell[0].count("\n"), text)  # \r counts its line breaks
    rows = pd.Series(text.split("\n"))
    heights = rows.str.count("\r") + 1
    return rows.set_axis(heights.cumsum() - heights + 1)


def _evenness(text: str, separator: str, is_quoted: bool) -> float:
    """Rows of the usual length count for a dialect. The others count against it, unless they stand above as titles."""
    if separator not in text:
        return -math.inf
    rows = _outline(text, separator, is_quoted)
    counts = rows[rows.str.strip(" " + separator) != ""].str.count(f"[{separator}]")
    below_title = counts[counts.cummax() > 0]
    if below_title.empty or (below_title > 0).mean() < 0.5:
        return -math.inf
    usual = counts[counts > 0].value_counts(sort=False).idxmax()
    is_even = counts == usual
    is_uneven = ~is_even & is_even.cummax()
    return float(is_even.sum() - 2 * is_uneven.sum())


def unquoted(cell: str) -> str:
    """The cell without the quotation marks around it, if it has them."""
    quoted = _QUOTED.fullmatch(cell.strip())
    return quoted[1].replace('""', '"') if quoted else cell


def under_header(path: FilePath, cells: pd.DataFrame, line: int) -> pd.DataFrame:
    """The rows below a line, in the columns that it names. A repeat of the header is dropped."""
    header = cells.loc[line]
    names = header[header != ""]
    repeated = names[names.str.lower().duplicated()]
    if not repeated.empty:
        raise DataError(path, f"line {line}: two columns are named {repeated.iloc[0]!r}. Rename one.")

    body = cells.loc[line + 1 :]
    body = body[(body != header).any(axis=1)]
    if body.empty:
        raise DataError(path, "there are no rows below the header")
    problem = "lies beyond the header's last cell. Name its column, or quote any text that holds the separator."
    for column in body.columns[body.columns > names.index[-1]]:
        require(path, body[column], body[column] == "", problem)
    return body[names.index].set_axis(names.tolist(), axis=1)


def find_name(names: pd.Index | pd.Series, patterns: list[str]) -> str | None:
    """The name that matches the earliest of the regular expressions, in any letter case."""
    for pattern in patterns:
        for name in names:
            if re.fullmatch(pattern, str(name), re.IGNORECASE):
                return str(name)
    return None


def named_columns(path: FilePath, cells: pd.DataFrame, first: list[str], second: list[str]) -> pd.DataFrame | None:
    """A column for each list of names, or None if no row near the top is such a header."""
    for line, row in cells.head(10).iterrows():
        first_name = find_name(row, first)
        second_name = find_name(row[row != first_name], second)
        if first_name and second_name:
            return under_header(path, cells, line)[[first_name, second_name]]
    return None


def chosen_columns(path: FilePath, cells: pd.DataFrame, choice: str) -> pd.DataFrame:
    """The two columns of `--columns`: names in a header, or numbers from 1 in a file with no header."""
    wanted = [name.strip() for name in choice.split(",")]
    if len(set(wanted)) != 2 or len(wanted) != 2:
        raise DataError(path, f"--columns takes two names or two numbers, as in --columns 2,3, and not {choice!r}")
    numbered = cells.rename(columns=str)
    if set(wanted) <= set(numbered.columns):
        return cells[[int(number) for number in wanted]]
    table = named_columns(path, cells, [re.escape(wanted[0])], [re.escape(wanted[1])])
    if table is None:
        raise first_row_refusal(path, cells, f"does not have the columns {choice!r} that --columns asks for")
    return table
