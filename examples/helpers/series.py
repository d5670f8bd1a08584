"""The reader for a time series."""

import re

import pandas as pd

from .columns import numbers, times
from .tables import DataError, FilePath, find_name, first_row_refusal, origin, read_cells, refusal, report, under_header

# The names that a header may give a column, as regular expressions.
_DATE = ["date", "date[ _]?time", "timestamp", "날짜", "일시", "일자"]
_YEAR = ["year", "연도", "년도", "년"]
_MONTH = ["month", "월"]
_DAY = ["day", "일"]
_CLOCK = ["time", "시간", "시각"]
_COUNTER = ["t", "step", "index", "period", "week", "hour", "minute", *_MONTH, *_DAY]

_STARTS_AS_NUMBER = r"[-+−$€£¥₩ ]*[.,]?\d"
_LIKE_A_DATE = r"\d[-/]\w|\w[-/]\d|\d\.\d+\.\d|\d[년年]|\d{4} ?[QMqm]\d|[A-Za-z].* \d\d"
_LIKE_A_YEAR = r"(?:\d\d?\.)?(?:1[6-9]|20)\d\d(?:\.\d+|\d\d|\d{4})?"  # 2024, 2024.1, 1.2024, 202401, 20240131


def read_series(
    path: FilePath,
    column: str | None = None,
    encoding: str = "utf-8",
    time: str | None = None,
    where: str | None = None,
) -> pd.Series:
    """A pandas Series, oldest first, with NaN where a value is missing.

    `column`, `time` and `where` are the options of those names. With no column of times, the rows keep their order.
    """
    cells = read_cells(path, encoding)
    table, of_footer = _without_footer(cells)
    table = _with_header(path, table)
    if where:
        table = _rows_where(path, table, where)
    time_columns = [_column_named(path, table, time, "--time")] if time else _time_columns(path, table)
    when = _joined(table[time_columns])
    table = table.drop(columns=time_columns)
    _require_one_series(path, when, table, column)

    name = _value_column(path, table, column)
    values, of_values = numbers(path, table[name], cells.attrs["separator"])
    index, of_times = times(path, when)
    series = pd.Series(values.to_numpy(), index=pd.Index(index, name=when.name.lower()), name=name.lower())
    of_order = ""
    if not series.index.is_monotonic_increasing:
        series = series.sort_index()
        of_order = "the rows are sorted by time, oldest first"

    first = _spelled(series.index[0])
    last = _spelled(series.index[-1])
    report(
        path,
        f"{series.count():,} values and {series.isna().sum():,} empty cells, from {first} to {last}",
        f"{series.iloc[0]:.10g} at {first}",
        origin(when, values),
        f"the lowest is {series.min():.10g} and the highest {series.max():.10g}",
        _gaps(series.index),
        of_values,
        of_times,
        of_order,
        of_footer,
    )
    return series


def _without_footer(cells: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A footer stands below the last empty line, and has no number in it. The string is a note for the report."""
    block_starts = cells.index[cells.index.to_series().diff() > 1]
    if block_starts.empty:
        return cells, ""
    start = block_starts[-1]
    has_number = cells.loc[start:].stack().str.fullmatch(_STARTS_AS_NUMBER + r"[\d., ]*[%€]?").any()
    has_date = cells.loc[start:].iloc[:, 0].str.match(_STARTS_AS_NUMBER).any()
    if has_number or has_date:
        return cells, ""
    return cells.loc[: start - 1], f"the text from line {start} on is left out, as a footer"


def _with_header(path: FilePath, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows below the header, which is the first row to name a time, or else the last above the numbers."""
    top = cells.head(100)
    widths = (top != "").sum(axis=1)
    has_number = top.apply(lambda column: column.str.match(_STARTS_AS_NUMBER)).any(axis=1)
    names_time = top.apply(lambda row: bool(find_name(row, _DATE + _YEAR + _CLOCK)), axis=1)
    is_data = has_number & (widths >= widths.median())
    is_above_numbers = ~has_number & has_number.shift(-1, fill_value=True) & (is_data.cumsum() < 3)
    headers = [*top.index[names_time & ~has_number], *top.index[names_time], *top.index[is_above_numbers]]
    if not headers:
        problem = "is not a header. The first row must name the columns, as in 'year,value'."
        raise first_row_refusal(path, cells, problem)
    line = headers[0]

    cells = cells.copy()
    is_unnamed = top.loc[line] == ""
    levels = top.loc[: line - 1, is_unnamed]
    if widths[line] == 1 and not levels.empty:  # pandas saves columns such as (Close, ABC) with a row for each level
        is_enough = levels.iloc[0].is_unique
        cells.loc[line, is_unnamed] = levels.iloc[0] if is_enough else levels.agg(" ".join)
    elif is_unnamed.iloc[0] and not names_time[line]:  # and an index with no name
        cells.loc[line, cells.columns[0]] = "index"
    return under_header(path, cells, line)


def _column_named(path: FilePath, table: pd.DataFrame, name: str, option: str) -> str:
    found = find_name(table.columns, [re.escape(" ".join(name.split()))])
    if not found:
        raise DataError(path, f"{name!r} is not a choice. Choose one of these with {option}: {', '.join(table)}")
    return found


def _rows_where(path: FilePath, table: pd.DataFrame, condition: str) -> pd.DataFrame:
    name, _, value = condition.partition("=")
    name = _column_named(path, table, name, "--where NAME=VALUE")
    is_wanted = table[name].str.lower() == value.strip().lower()
    if not is_wanted.any():
        raise DataError(path, f"no row has {name}={value}. That column has {', '.join(table[name].unique()[:10])}")
    return table[is_wanted].drop(columns=name)


def _time_columns(path: FilePath, table: pd.DataFrame) -> list[str]:
    """The columns that tell the time together, from the largest unit down. A table of only values has none."""
    days = _named(table, _DATE) or _day_columns(table)
    if not days:
        candidates = _named(table, _YEAR) + _named(table, _CLOCK)
        return _most_varied(table, candidates) or _counter_column(path, table)
    for name in _named(table, _CLOCK):
        if name not in days and table[name].str.match(r"\d\d?:\d\d").all():
            return [*days, name]
    hour = _named(table, ["hour"])
    if hour:
        return days + hour + _named(table, ["minute|min"]) + _named(table, ["second|sec"])
    return days


def _day_columns(table: pd.DataFrame) -> list[str]:
    """If no column is named `date`: the year and its parts, or else a column whose cells look like dates."""
    dated = []
    for name, cells in table.head(1000).items():
        is_date = cells.str.contains(_LIKE_A_DATE) & pd.to_numeric(cells, errors="coerce").isna()
        if is_date.mean() > 0.5:
            dated.append(name)
    year = _named(table, _YEAR)
    month = _named(table, _MONTH)
    part_of_year = month + _named(table, _DAY) if month else _named(table, ["quarter"])
    if year and part_of_year and part_of_year[0] not in dated:
        return year + part_of_year
    return _most_varied(table, dated)


def _named(table: pd.DataFrame, patterns: list[str]) -> list[str]:
    """A list of at most one column."""
    name = find_name(table.columns, patterns)
    return [name] if name else []


def _most_varied(table: pd.DataFrame, names: list[str]) -> list[str]:
    """A list of at most one column."""
    by_variety = table[names].nunique().sort_values(ascending=False, kind="stable")
    return list(by_variety.index[:1])


def _counter_column(path: FilePath, table: pd.DataFrame) -> list[str]:
    """The first column, if it counts years or steps. It may also hold values, and those must not reorder the rows."""
    if len(table.columns) == 1:
        return []
    name = table.columns[0]
    steps = pd.to_numeric(table[name], errors="coerce").diff().iloc[1:]
    counts_up = (steps > 0).all()
    is_like_years = table[name].str.fullmatch(_LIKE_A_YEAR).mean() > 0.5
    counts_down_years = is_like_years and steps.nunique() == 1
    has_months = is_like_years and table[name].str.len().min() > 4
    if counts_up or counts_down_years or has_months or find_name(table.columns[:1], _COUNTER):
        return [name]
    if is_like_years:
        problem = f"the column {name!r} may hold times or values. If times, say so with --time {name}"
        raise DataError(path, f"{problem}. If values, add a first column that numbers the rows.")
    return []


def _joined(parts: pd.DataFrame) -> pd.Series:
    """One string for each row's time. With no parts, that is the row's number."""
    if parts.columns.empty:
        row_numbers = parts.index - parts.index[0] + 1  # an empty line so shows as a gap
        return pd.Series(row_numbers, parts.index, name="row number").astype(str)
    joined = parts.iloc[:, 0]
    for name in parts.columns[1:]:
        unit = name.lower()
        cells = parts[name]
        if unit == "quarter":
            joined = joined + " Q" + cells.str.lstrip("Qq")
        elif unit.startswith(("min", "sec")):
            joined = joined + ":" + cells.str.zfill(2)
        else:
            joined = joined + " " + cells
    if parts.columns[-1].lower() == "hour" and len(parts.columns) > 1:
        joined = joined.where(joined.str.contains(":"), joined + ":00")
    return joined.rename(", ".join(parts.columns))


def _require_one_series(path: FilePath, when: pd.Series, table: pd.DataFrame, value_column: str | None) -> None:
    """Stop at a table that holds several series below each other, and name the column that tells them apart."""
    is_repeat = when.duplicated()
    if not is_repeat.any() or len(table.columns) < 2:
        return
    for name in table.nunique().sort_values(kind="stable").index:
        tells_apart = not pd.concat([when, table[name]], axis=1).duplicated().any()
        is_group = 2 * table[name].nunique() <= len(table) + 1 and name.lower() != (value_column or "").lower()
        if tells_apart and is_group:
            line = is_repeat.idxmax()
            problem = f"is a time that an earlier row has too, since the column {name!r} has a series for each value"
            advice = f'Choose one, as in --where "{name}={table[name].iloc[0]}".'
            raise refusal(path, line, when[line], f"{problem}. {advice}")


def _value_column(path: FilePath, table: pd.DataFrame, column: str | None) -> str:
    choices = [str(name) for name in table if table[name].str.match(_STARTS_AS_NUMBER).any()]
    if not choices:
        raise DataError(path, "there is no column of numbers beside the times. Name the column of times with --time.")
    if column:
        return _column_named(path, table[choices], column, "--column")
    if len(choices) > 1:
        raise DataError(path, f"choose one of these with --column: {', '.join(choices)}")
    return choices[0]


def _spelled(time: pd.Timestamp | float) -> str:
    return str(time).removesuffix(" 00:00:00").removesuffix(".0")


def _gaps(index: pd.Index) -> str:
    """In words, where the sorted times lie over one and a half usual intervals apart, as when rows are missing."""
    intervals = index.to_series().diff().iloc[1:]
    count = 0
    if not intervals.empty:
        usual = intervals.quantile(0.5, interpolation="lower")
        count = (intervals > 1.5 * usual).sum()
    if count == 0:
        return "0 gaps in time"
    before = intervals.argmax()
    longest = f"the longest from {_spelled(index[before])} to {_spelled(index[before + 1])}"
    noun = "gap" if count == 1 else "gaps"
    return f"{count:,} {noun} in time, {longest}. The rows on either side count as neighbours"
