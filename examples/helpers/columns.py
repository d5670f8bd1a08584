"""A column of strings as numbers or as times. One spelling must fit the whole column."""

import numpy as np
import pandas as pd

from .tables import FilePath, require

Readings = dict[str, pd.Series]  # the ways to read a column, by name

_MISSING = ["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "..", "...", "?"]
_UNITS_AND_SPACES = r"[$€£¥₩%] ?|(?<=\d)[ '’](?=\d{3})"
_WITH_POINT = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?(?:e[-+]?\d+)?"  # 1,234.5
_WITH_COMMA = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:e[-+]?\d+)?"  # 1.234,5

_ORDERS = {
    "year, month, day": "%Y %m %d",
    "month, day, year": "%m %d %Y",
    "day, month, year": "%d %m %Y",
    "month, year": "%m %Y",
    "year, month": "%Y %m",
}
# 2024-01-31 and 31 Jan 2024 fit only one order, so they may stand among dates of any other.
_PLAIN_FORMATS = ["%Y %m %d", "%Y %b %d", "%b %d %Y", "%d %b %Y", "%Y %m", "%Y %b", "%b %Y"]
# These turn any spelling into fields with spaces between them, in this order.
_SPELLINGS = {
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*": " ",
    r"(?<=\d)(?:st|nd|rd|th|m)(?![a-z])": " ",  # 3rd, 2024M01
    r"^((?:1[89]|20)\d\d)(\d\d)(\d\d)?$": r"\1 \2 \3",  # 202401, 20240131
    "q1": "jan",
    "q2": "apr",
    "q3": "jul",
    "q4": "oct",
    r"([a-z]{3})[a-z]*": r" \1 ",  # September
    r"[^a-z\d:]+": " ",  # 09:30 stays one field, and so is no date
    r"^ | $": "",
}
_DAY_AND_CLOCK = r"^(?P<day>.*?)(?:[T ](?P<clock>\d\d?:\d\d.*?) ?(?P<offset>Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?$"


def numbers(path: FilePath, cells: pd.Series, separator: str) -> tuple[pd.Series, str]:
    """Floats, with NaN where a value is missing, and a note if they could have been read in another way."""
    text = cells.str.lower()
    text = text[~text.isin(_MISSING)].str.replace("−", "-")
    text = text.str.replace(_UNITS_AND_SPACES, "", regex=True).str.strip()
    fits_point = text.str.fullmatch(_WITH_POINT)
    fits_comma = text.str.fullmatch(_WITH_COMMA)
    advice = "Write it as in 1234.5, or leave the cell empty."
    require(path, cells, fits_point | fits_comma, f"is not a plain number. {advice}")

    note = ""
    if fits_point.all():
        if fits_comma.all():
            note = _thousands_note(path, cells, text, separator)
        text = text.str.replace(",", "")
    else:
        problem = f"has a decimal point, but line {fits_point.idxmin()} has a decimal comma. {advice}"
        require(path, cells, fits_comma, problem)
        text = text.str.replace(".", "").str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").astype(float)
    require(path, cells, np.isfinite(values), f"is not a plain number. {advice}")
    return values.reindex(cells.index), note


def _thousands_note(path: FilePath, cells: pd.Series, text: pd.Series, separator: str) -> str:
    """For a column that fits both a decimal point and a decimal comma. Stop unless the file rules out the comma."""
    has_comma = text.str.contains(",")
    doubtful_comma = has_comma & (separator != ",")
    has_hundreds = text.str.fullmatch(r"[-+]?\d{3}").any()  # beside 998, 1.002 may be a thousand and two
    doubtful_point = text.str.contains(".", regex=False) & has_hundreds
    problem = "may have thousands or decimals. Write it as in 1234 or 1.2340."
    require(path, cells, ~doubtful_comma & ~doubtful_point, problem)
    if has_comma.any():
        return f"{cells[has_comma.idxmax()]!r} is read with a comma for the thousands"
    return ""


def times(path: FilePath, cells: pd.Series) -> tuple[pd.Series, str]:
    """Dates, years or step numbers, and a note if they could have been read in another way."""
    readings = _readings(path, cells)
    candidates = _in_certain_order(cells, readings)
    if not candidates:
        problem = "is not in order of time, or can be read in two ways. Sort the rows, or write dates as in 2024-01-31."
        for times in readings.values():
            require(path, cells, times == times.cummax(), problem)

    dated = [name for name in candidates if name != "numbers"]
    name = min(dated, key=lambda name: _unevenness(readings[name]), default="numbers")
    chosen = readings[name]
    require(path, cells, ~chosen.duplicated(), "is a time that an earlier row has too. Keep one row for each time.")
    if all(times.equals(chosen) for times in readings.values()) or cells.str.isdecimal().all():
        return chosen, ""
    return chosen, f"dates such as {cells.iloc[-1]!r} are read as {name}. If that is wrong, write them as in 2024-01-31"


def _in_certain_order(cells: pd.Series, readings: Readings) -> list[str]:
    """The readings to choose from, or none if the order of the rows would be a guess.

    01/02/2024 has two readings, and so has 2020.10. Those under which the file is in order count, and they must agree
    on its direction. A file in no order is accepted only if its times have whole years and sort in just one way.
    """
    rising = [name for name in readings if readings[name].is_monotonic_increasing]
    falling = [name for name in readings if readings[name].is_monotonic_decreasing]
    if rising:
        only_falling = set(falling) - set(rising)
        return [] if only_falling else rising
    if falling:
        rivals = readings.keys() - {"numbers", "year, month, day"}  # 31/01/24 nearly always fits the latter too
        return falling if rivals.issubset(falling) else []
    has_whole_years = cells.str.contains(r"\d{4}").all()
    has_fractions = cells.str.fullmatch(r"\d+\.\d+").any()
    orders = {tuple(times.argsort()) for times in readings.values()}
    is_certain = has_whole_years and not has_fractions and len(orders) == 1
    return list(readings) if is_certain else []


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
    text = days.drop_duplicates().str.lower()
    for pattern, replacement in _SPELLINGS.items():
        text = text.str.replace(pattern, replacement, regex=True)
    plain = _parsed(text, _PLAIN_FORMATS)
    space_counts = set(text.str.count(" "))
    readings = {}
    for order, layout in _ORDERS.items():
        if layout.count(" ") not in space_counts:
            continue
        formats = [layout, layout.replace("%m", "%b")]
        short_formats = [one.replace("%Y", "%y") for one in formats]
        with_short_years = _in_their_century(_parsed(text, short_formats))
        dates = _parsed(text, formats).fillna(with_short_years)
        if dates.notna().any():
            dates = dates.fillna(plain).set_axis(days.unique())
            readings[order] = days.map(dates)
    return readings


def _parsed(text: pd.Series, formats: list[str]) -> pd.Series:
    """Each cell by the format that fits it. No cell may fit two."""
    attempts = [pd.to_datetime(text, format=layout, errors="coerce") for layout in formats]
    dates = pd.concat(attempts).dropna()
    return dates[dates.dt.year.between(1000, 2999)].reindex(text.index)


def _in_their_century(dates: pd.Series) -> pd.Series:
    """For years of two digits. Neighbouring rows are close in time, so 00 follows 99. The latest is in 1950 to 2049."""
    dates = dates.dropna()
    if dates.empty:
        return dates
    years = np.unwrap(dates.dt.year % 100, period=100)
    latest = 1950 + (years.max() - 50) % 100
    fields = pd.DataFrame({"year": years - years.max() + latest, "month": dates.dt.month, "day": dates.dt.day})
    return pd.to_datetime(fields, errors="coerce")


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
