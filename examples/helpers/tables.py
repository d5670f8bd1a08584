"""Text files and tables as people save them: any usual separator, empty rows, a title above the header."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd

FilePath = str | Path
Rows = dict[int, list[str]]  # by the line on which each row starts

# (separator, whether quotation marks can join lines). Corpora with tabs hold unpaired quotation marks.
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
    names = " and ".join(repr(column.name) for column in columns)
    return f"columns {names}, from line {columns[0].index[0]}"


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

    The separator, which is kept in `attrs`, is the one that gives the most rows of equal length.
    """
    text = decoded(path, encoding)
    text = re.sub(r'\A"?sep=.*', "", text)  # Excel's hint
    separator, rows = _best_split(path, text)
    if not rows:
        raise DataError(path, "every cell is empty")
    width = max(map(len, rows.values()))
    tidy_rows = []
    for row in rows.values():
        tidy = [" ".join(cell.split()) for cell in row]
        padding = [""] * (width - len(row))
        tidy_rows.append(tidy + padding)
    cells = pd.DataFrame(tidy_rows, index=list(rows), columns=range(1, width + 1))

    cells = _without_empty_columns(cells)
    goes_past_first_cell = (cells.iloc[:, 1:] != "").any(axis=1)  # a title does not
    cells = _without_empty_columns(cells.loc[goes_past_first_cell.idxmax() :])
    cells.attrs["separator"] = separator
    return cells


def _without_empty_columns(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.loc[:, (cells != "").any()]


def _best_split(path: FilePath, text: str) -> tuple[str, Rows]:
    """The separator and the rows. A file in which no separator splits half of the rows has one column."""
    lines = [line + "\n" for line in text.split("\n")]
    splits = []
    failure = None
    for separator, is_quoted in _DIALECTS:
        if separator not in text:
            continue
        try:
            rows = _split(path, lines, separator, is_quoted)
        except DataError as error:
            failure = error
            continue
        if _is_table(rows):
            splits.append((separator, rows))
    if splits:
        return max(splits, key=lambda split: _evenness(split[1]))
    if failure:
        raise failure
    return "\t", _split(path, lines, "\t", is_quoted=False)


def _split(path: FilePath, lines: list[str], separator: str, is_quoted: bool) -> Rows:
    if is_quoted:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    else:
        reader = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    rows = {}
    done = 0
    try:
        for row in reader:
            row_lines = lines[done : reader.line_num]
            if len(row_lines) > 1:  # a cell with line breaks, or a stray mark that swallowed the next rows
                next(csv.reader(row_lines, delimiter=separator, skipinitialspace=True, strict=True))
            if not is_quoted:
                row = [unquoted(cell) for cell in row]
            if "".join(row).strip():
                rows[done + 1] = row
            done = reader.line_num
    except csv.Error:
        problem = 'has a cell that never ends. Check its quotation marks: they come in pairs, and "" stands for one.'
        raise refusal(path, done + 1, lines[done].strip(), problem) from None
    return rows


def _is_table(rows: Rows) -> bool:
    """Whether at least half of the rows below the title have several cells."""
    is_wide = [len(row) > 1 for row in rows.values()]
    if not any(is_wide):
        return False
    below_title = is_wide[is_wide.index(True) :]
    return 2 * sum(below_title) >= len(below_title)


def _evenness(rows: Rows) -> int:
    """Rows of the usual length count for a split. The others count against it, unless they stand above as titles."""
    widths = [len(row) for row in rows.values()]
    usual, even_rows = Counter(width for width in widths if width > 1).most_common(1)[0]
    title_rows = widths.index(usual)
    uneven_rows = len(widths) - title_rows - even_rows
    return even_rows - 2 * uneven_rows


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
