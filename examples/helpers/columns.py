"""A column of strings as numbers or as times. One spelling must fit the whole column."""

import re

import numpy as np
import pandas as pd

from .tables import FilePath, require

Readings = dict[str, pd.Series]  # the ways to read a column, by name

_MISSING = ["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "..", "...", "?"]
_UNITS_AND_SPACES = r"[$€£¥₩%] ?|(?<=\d)[ '’](?=\d{3})"
_WITH_POINT = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?(?:e[-+]?\d+)?"  # 1,234.5
_WITH_COMMA = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:e[-+]?\d+)?"  # 1.234,5

_ORDERS = ("year, month, day", "month, day, year", "day, month, year", "month, year", "year, month")
_MONTHS = {
    name: number
    for number, name in enumerate(
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
    )
}
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_FILLER = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|m)(?![a-z])"  # Monday, 3rd, 2024M01
_COMPACT = r"^((?:1[89]|20)\d\d)(\d\d)(\d\d)?$"  # 202401, 20240131
_DAY_AND_CLOCK = r"^(?P<day>.*?)(?:[T ](?P<clock>\d\d?:\d\d.*?) ?(?P<offset>Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?$"


def numbers(path: FilePath, cells: pd.Series, separator: str) -> tuple[pd.Series, str]:
    """Floats, with NaN where a value is missing, and a note if they could have been read in another way."""
    present = cells[~cells.str.lower().isin(_MISSING)]
    text = present.str.lower().str.replace("−", "-")
    text = text.str.replace(_UNITS_AND_SPACES, "", regex=True).str.strip()
    fits_point = text.str.fullmatch(_WITH_POINT)
    fits_comma = text.str.fullmatch(_WITH_COMMA)
    advice = "Write it as in 1234.5, or leave the cell empty."
    require(path, cells, fits_point | fits_comma, f"is not a plain number. {advice}")

    note = ""
    if fits_point.all() and fits_comma.all():
        # A file that separates with commas has no decimal comma. And 1.002 is plain, unless it stands beside 998.
        has_comma = text.str.contains(",")
        doubtful_comma = has_comma & (separator != ",")
        doubtful_point = text.str.contains(".", regex=False) & text.str.fullmatch(r"[-+]?\d{3}").any()
        problem = "may have thousands or decimals. Write it as in 1234 or 1.2340."
        require(path, cells, ~doubtful_comma & ~doubtful_point, problem)
        if has_comma.any():
            note = f"{cells[has_comma.idxmax()]!r} is read with a comma for the thousands"

    if fits_point.all():
        text = text.str.replace(",", "")
    else:
        problem = f"has a decimal point, but line {fits_point.idxmin()} has a decimal comma. {advice}"
        require(path, cells, fits_comma, problem)
        text = text.str.replace(".", "").str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").astype(float)
    require(path, cells, np.isfinite(values), f"is not a plain number. {advice}")
    return values.reindex(cells.index), note


def times(path: FilePath, cells: pd.Series) -> tuple[pd.Series, str]:
    """Dates, years or step numbers, and a note if they could have been read in another way.

    01/02/2024 has two readings, and so has 2020.10. Those under which the file is in order count, and they must agree
    on its direction. A file in no order is accepted only if its times have whole years and sort in just one way.
    """
    readings = _readings(path, cells)
    rising = {name: times for name, times in readings.items() if times.is_monotonic_increasing}
    falling = {name: times for name, times in readings.items() if times.is_monotonic_decreasing}
    candidates = rising or falling or readings

    if rising:
        is_certain = not falling or len(cells) == 1
    elif falling:
        rivals = readings.keys() - {"numbers", "year, month, day"}  # 31/01/24 nearly always fits the latter too
        is_certain = rivals <= falling.keys()
    else:
        has_whole_years = cells.str.contains(r"\d{4}").all()
        has_fractions = cells.str.fullmatch(r"\d+\.\d+").any()
        orders = {tuple(times.argsort()) for times in readings.values()}
        is_certain = has_whole_years and not has_fractions and len(orders) == 1
    if not is_certain:
        problem = "is not in order of time, or can be read in two ways. Sort the rows, or write dates as in 2024-01-31."
        for times in readings.values():
            require(path, cells, times == times.cummax(), problem)

    dated = [name for name in candidates if name != "numbers"]
    name = min(dated, key=lambda name: _unevenness(candidates[name]), default="numbers")
    chosen = candidates[name]
    require(path, cells, ~chosen.duplicated(), "is a time that an earlier row has too. Keep one row for each time.")
    if all(times.equals(chosen) for times in readings.values()) or cells.str.isdecimal().all():
        return chosen, ""
    return chosen, f"dates such as {cells.iloc[-1]!r} are read as {name}. If that is wrong, write them as in 2024-01-31"


def _unevenness(dates: pd.Series) -> tuple[int, pd.Timedelta]:
    """The longest interval in usual ones, rounded since months differ in length, and then the usual one."""
    intervals = dates.drop_duplicates().sort_values().diff().dropna()
    if intervals.empty:
        return 1, pd.Timedelta(0)
    return round(intervals.max() / intervals.median()), intervals.median()


def _readings(path: FilePath, cells: pd.Series) -> Readings:
    """Each reading that makes a time of every cell."""
    counted = cells.str.rstrip("년年")
    is_number = counted.str.fullmatch(r"\d+(?:\.\d+)?")
    parts = cells.str.extract(_DAY_AND_CLOCK).fillna("")
    readings = {}
    if not is_number.all() or cells.str.contains(r"\d{4}").all():
        readings = _dates(parts["day"])
    readings["numbers"] = pd.to_numeric(counted.where(is_number)).astype(float)

    best = max(readings.values(), key=pd.Series.count)
    problem = "is not a year or a date like the others. Write it as in 2024-01-31, or delete the line."
    require(path, cells, best.notna(), problem)
    readings = {name: times for name, times in readings.items() if times.notna().all()}
    if (parts["clock"] == "").all():
        return readings
    time_of_day = _time_of_day(path, cells, parts)
    return {name: dates + time_of_day for name, dates in readings.items()}


def _dates(days: pd.Series) -> Readings:
    """The dates under each order of the fields, with NaT where a cell does not fit that order."""
    distinct = pd.Series(days.unique(), index=days.unique())
    text = distinct.str.lower().str.replace(_FILLER, " ", regex=True)
    fields = text.map(_fields)

    readings = {}
    for order in _ORDERS:
        names = order.split(", ")
        fitting = fields[fields.map(len) == len(names)]
        if not fitting.empty:
            table = pd.DataFrame(fitting.tolist(), index=fitting.index, columns=names)
            readings[order] = _assembled(table).reindex(distinct.index)

    # 2024-01-31 and 31 Jan 2024 fit only one order, so they may stand among dates of any other.
    is_plain = text.str.match(r"\d{4}") | (text.str.contains("[a-z]") & text.str.contains(r"\d{4}"))
    for dates in list(readings.values()):
        for order in readings:
            readings[order] = readings[order].fillna(dates[is_plain])
    return {order: dates[days].set_axis(days.index) for order, dates in readings.items()}


def _fields(day: str) -> list[str]:
    spaced = re.sub(_COMPACT, r"\1 \2 \3", day)
    return re.findall(r"q[1-4]|[a-z]+|[\d:]+", spaced)  # 09:30 is one field, and so no date


def _assembled(fields: pd.DataFrame) -> pd.Series:
    """Dates from the columns `year`, `month` and perhaps `day`."""

    def number(name: str, pattern: str) -> pd.Series:
        return pd.to_numeric(fields[name].where(fields[name].str.fullmatch(pattern))).astype(float)

    years = number("year", r"[12]\d{3}|\d\d")
    short_years = years[years < 100]
    if not short_years.empty:
        # Neighbouring rows are neighbours in time, so 00 follows 99. The latest year is put in 1950 to 2049.
        running = np.unwrap(short_years.to_numpy(), period=100)
        latest = 1950 + (running.max() - 50) % 100
        years = years.mask(years < 100, pd.Series(running - running.max() + latest, short_years.index))
    months = number("month", r"\d\d?").fillna(fields["month"].str[:3].map(_MONTHS))
    days = number("day", r"\d\d?") if "day" in fields else 1
    return pd.to_datetime(pd.DataFrame({"year": years, "month": months, "day": days}), errors="coerce")


def _time_of_day(path: FilePath, cells: pd.Series, parts: pd.DataFrame) -> pd.Series:
    """The time since midnight, on the file's own clock."""
    midnight = pd.Timestamp("2000-01-01", tz="UTC")
    clocks = "2000-01-01 " + parts["clock"]
    local = pd.to_datetime(clocks, format="mixed", errors="coerce", utc=True)
    universal = pd.to_datetime(clocks + parts["offset"], format="mixed", errors="coerce", utc=True)
    require(path, cells, universal.notna(), "has no time of day such as 13:30. Write it as in 2024-01-31 13:30.")
    if local.nunique() == 1:
        return local - midnight
    first_offset = local.iloc[0] - universal.iloc[0]  # one offset for all rows, since summer time repeats an hour
    return universal + first_offset - midnight
