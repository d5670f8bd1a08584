"""Readers for tables of text. Each takes the public set in its usual layout, or a file of your own.

Each prints what it read. `columns` is the option --columns, for a file whose header does not settle them.
"""

import re

import pandas as pd

from .tables import (
    DataError,
    FilePath,
    chosen_columns,
    find_name,
    first_row_refusal,
    named_columns,
    origin,
    read_cells,
    report,
    require,
    under_header,
)

# The names that a header may give a column, as regular expressions.
_SUFFIX = r"(?:[ _/-]?(?:words?|sentences?|texts?|language))*"  # as in "Source text"
_TEXT = [
    name + _SUFFIX
    for name in ["document", "sentence", "text", "review", "comment", "content", "tweet", "리뷰", "문장", "내용"]
]
_LABEL = ["labels?", "sentiment", "polarity", "class", "target", "라벨", "레이블", "감성"]
_SOURCE = [name + _SUFFIX for name in ["source", "src", "question", "q", "input", "prompt", "질문", "원문"]]
_TARGET = [
    name + _SUFFIX
    for name in ["target", "tgt", "trg", "answer", "a", "output", "response", "translation", "답변", "번역문"]
]
_LANGUAGE = [
    "(?:english|french|german|spanish|italian|portuguese|russian|korean|japanese|chinese|한국어|영어"
    "|en|fr|de|es|it|pt|ru|ko|ja|zh|eng|fra|deu|spa|kor|jpn)" + _SUFFIX
]
_CONDITION = ["mr", "condition", "meaning_representation"]

_NEGATIVE = r"0(?:\.0+)?|[-−]1(?:\.0+)?|negative|neg|false|no|부정"
_POSITIVE = r"\+?1(?:\.0+)?|positive|pos|true|yes|긍정"
_SLOT = r"([^\[\],]+)\[([^\[\]]+)\]"  # sky[rain]


def _read_table(path: FilePath, encoding: str) -> pd.DataFrame:
    cells = read_cells(path, encoding)
    if len(cells.columns) < 2:
        raise DataError(path, "found no columns. Separate them with tabs, commas or semicolons.")
    return cells


def _advice(first: str, second: str) -> str:
    return (
        f"Name the columns of the {first} and the {second} with --columns NAME,NAME, "
        "or number them if there is no header, as in --columns 1,2."
    )


def read_reviews(path: FilePath, encoding: str = "utf-8", columns: str | None = None) -> list[tuple[str, int]]:
    """[(text, 0 or 1)], from the columns `text` and `label`, or from two columns of which one holds labels."""
    cells = _read_table(path, encoding)
    table = chosen_columns(path, cells, columns) if columns else _review_columns(path, cells)
    texts = table.iloc[:, 0]
    labels = table.iloc[:, 1]
    require(path, texts, labels != "", "has no label beside it. Add one, or delete the line.")
    require(path, labels, _is_label(labels), "is not a label. Use 0 and 1, or negative and positive.")
    if labels.str.match("[-−]1").any():
        require(path, labels, ~labels.str.startswith("0"), "is a third label beside -1 and 1. Keep two classes.")

    has_text = texts != ""  # NSMC has empty reviews
    if not has_text.any():
        raise DataError(path, f"the column {texts.name!r} is empty")
    is_positive = labels[has_text].str.fullmatch(_POSITIVE, case=False)
    reviews = list(zip(texts[has_text], is_positive.astype(int).tolist(), strict=True))

    summary = f"{len(reviews):,} reviews, {(~is_positive).sum():,} negative and {is_positive.sum():,} positive"
    left_out = "" if has_text.all() else f"{(~has_text).sum():,} left out for having no text"
    report(path, summary, reviews[0], origin(texts, labels), left_out)
    return reviews


def _is_label(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"{_NEGATIVE}|{_POSITIVE}", case=False)


def _review_columns(path: FilePath, cells: pd.DataFrame) -> pd.DataFrame:
    table = named_columns(path, cells, _TEXT, _LABEL)
    if table is not None:
        return table

    first_row = cells.iloc[0]
    is_header = not _is_label(first_row).any() and not first_row.str.fullmatch(r"[-\d.]+").any()
    table = under_header(path, cells, cells.index[0]) if is_header else cells

    holds_labels = table.apply(_is_label).mean() > 0.5
    label_columns = table.columns[holds_labels].tolist()
    holds_categories = (4 * table.nunique() < len(table)) & is_header
    text_columns = table.columns[~holds_labels & ~holds_categories].tolist()
    named_text = find_name(table.columns, _TEXT)
    if named_text and named_text not in label_columns:
        text_columns = [named_text]
    if len(label_columns) == 1 and len(text_columns) == 1:
        return table[text_columns + label_columns]

    if not is_header:
        _require_even_rows(path, cells)
    if not label_columns:
        problem = "starts a table with no column of labels such as 0 and 1"
    elif len(label_columns) > 1:
        problem = "starts a table in which several columns could be the label"
    else:
        problem = "starts a table in which no column, or more than one, could be the text"
    raise first_row_refusal(path, cells, f"{problem}. {_advice('text', 'label')}")


def _require_even_rows(path: FilePath, cells: pd.DataFrame) -> None:
    widths = (cells != "").sum(axis=1).clip(lower=2)
    problem = "starts a row with more or fewer cells than most. Quote any text that holds the separator."
    require(path, cells.iloc[:, 0], widths == widths.mode()[0], problem)


def read_pairs(path: FilePath, encoding: str = "utf-8", columns: str | None = None) -> list[tuple[str, str]]:
    """[(source, target)], from columns such as `source` and `target`, or from two columns with no header."""
    cells = _read_table(path, encoding)
    table = chosen_columns(path, cells, columns) if columns else _pair_columns(path, cells)
    sources = table.iloc[:, 0]
    targets = table.iloc[:, 1]
    is_whole = (sources != "") & (targets != "") & ~_is_credit(targets)
    require(path, sources + targets, is_whole, "has no translation beside it. Add one, or delete the line.")
    pairs = list(zip(sources, targets, strict=True))
    report(path, f"{len(pairs):,} pairs", pairs[0], origin(sources, targets))
    return pairs


def _is_credit(cells: pd.Series) -> pd.Series:
    """Tatoeba's files have a third column, with the licence and the authors."""
    return cells.str.startswith("CC-BY")


def _pair_columns(path: FilePath, cells: pd.DataFrame) -> pd.DataFrame:
    for first, second in ((_SOURCE, _TARGET), (_LANGUAGE, _LANGUAGE)):
        table = named_columns(path, cells, first, second)
        if table is not None:
            return table

    _require_even_rows(path, cells)
    advice = _advice("source", "target")
    table = cells.loc[:, cells.apply(_is_credit).mean() <= 0.5]
    if len(table.columns) != 2:
        problem = f"starts {len(table.columns)} columns, and none is named 'source' or 'target'. {advice}"
        raise first_row_refusal(path, cells, problem)
    is_id = table.apply(lambda column: column.str.fullmatch(r"[\w.-]*\d[\w-]*"))
    if (is_id.mean() > 0.5).any():
        raise first_row_refusal(path, cells, f"starts a column that holds numbers or ids. {advice}")

    # Names of columns are unlike the sentences below them: they have no full stop, and often only one word.
    both_cells = table.iloc[:, 0] + table.iloc[:, 1]
    for mark_of_sentence in (r"[.!?。！？]", r"[.!?。！？ ]"):
        has_mark = both_cells.str.contains(mark_of_sentence)
        if not has_mark.iloc[0] and has_mark.iloc[1:].mean() > 0.8:
            raise first_row_refusal(path, cells, f"may be a header or a pair. {advice}")
    return table


def read_descriptions(
    path: FilePath, encoding: str = "utf-8", columns: str | None = None
) -> list[tuple[dict[str, str], str]]:
    """[({slot: value}, sentence)], from the columns `mr`, as in "sky[rain], wind[calm]", and `ref`."""
    cells = _read_table(path, encoding)
    if columns:
        table = chosen_columns(path, cells, columns)
    else:
        table = named_columns(path, cells, _CONDITION, ["ref", "target", *_TEXT])
    if table is None:
        problem = f"is not a header with the names 'mr' and 'ref'. {_advice('condition', 'sentence')}"
        raise first_row_refusal(path, cells, problem)
    conditions = table.iloc[:, 0]
    sentences = table.iloc[:, 1]
    is_well_formed = conditions.str.fullmatch(rf"{_SLOT}(?:,?{_SLOT})*")
    require(path, conditions, is_well_formed, "is not a condition such as 'sky[rain], wind[calm]'")
    require(path, conditions, sentences != "", "has no sentence beside it. Add one, or delete the line.")

    rows = list(zip(map(_slots, conditions), sentences, strict=True))
    distinct = {frozenset(slots.items()) for slots, _ in rows}
    report(path, f"{len(rows):,} sentences for {len(distinct):,} conditions", rows[0], origin(conditions, sentences))
    return rows


def _slots(condition: str) -> dict[str, str]:
    slots = {}
    for name, value in re.findall(_SLOT, condition.lower()):
        slots[name.strip(" ;")] = value.strip()
    return slots
