"""The reader for tagged sentences: one word and its tag on each line, as in the CoNLL layout."""

import csv
import re
from collections import Counter

import pandas as pd

from .tables import DataError, FilePath, Rows, chosen_columns, decoded, find_name, refusal, report, unquoted

Sentence = list[tuple[str, str]]  # (word, tag)
Document = list[Sentence]

_PREFIXED_TAG = r"O|[BIESLUM][-_]\S+"  # B-PER
_BARE_TAG = r"[A-Z_]+"  # PERSON
_NEW_DOCUMENT = re.compile(r'[\s,;]*"?-DOCSTART-|# ?newdoc\s*(?:$|id\b)', re.IGNORECASE)

_TAG_NAMES = ["ner(?:[ _]tags?)?", "entity", "tags?", "labels?", "태그"]
_WORD_NAMES = ["words?", "tokens?", "form", "단어"]
_SENTENCE_NAMES = [r"sent(?:ence)?[ _]?(?:#|id|idx|no\.?|number)?"]


def read_tagged(path: FilePath, encoding: str = "utf-8", columns: str | None = None) -> list[Document]:
    """Documents, each a list of sentences, each a list of (word, tag).

    An empty line ends a sentence, and so does a new value in a column named `sentence`. -DOCSTART- or "# newdoc"
    starts a document. Whatever the file's scheme (IOB1, BIOES, BILOU, bare tags), a name is B- and then I-.
    """
    lines = pd.Series(decoded(path, encoding).split("\n"))
    lines.index += 1
    rows = _split(lines)
    starts_document = lines.map(_NEW_DOCUMENT.match).notna()
    is_empty = pd.Series(~lines.index.isin(list(rows)), lines.index)

    cells = _usual_rows(path, rows, lines[~starts_document & ~is_empty])
    table = _with_header(cells)
    if table.empty:
        raise DataError(path, "there are no rows below the header")
    if columns:
        chosen = chosen_columns(path, cells, columns)
        word_column, tag_column = chosen.columns
        table = chosen.join(table.drop(columns=chosen.columns, errors="ignore"), how="inner")
    else:
        word_column, tag_column = _word_and_tag_columns(path, table)

    tags = table[tag_column].str.upper()
    is_prefixed = tags.str.fullmatch(_PREFIXED_TAG)
    has_prefixes = (is_prefixed & (tags != "O")).any()
    is_word = is_prefixed
    if not has_prefixes:
        is_comment = lines[table.index].str.startswith("#")
        is_word = is_prefixed | (tags.str.fullmatch(_BARE_TAG) & ~is_comment)
    table = table[is_word]
    tags = tags[is_word]

    header_lines = cells.index.difference(is_word.index)
    other_lines = lines[~starts_document & ~is_empty].drop(table.index).drop(header_lines)
    _require_comments(path, other_lines, is_empty, table.index.min(), len(cells.columns))

    document_numbers = starts_document.cumsum()[table.index]
    sentence_numbers = (is_empty | starts_document).cumsum()[table.index]
    starts_sentence = sentence_numbers != sentence_numbers.shift()
    sentence_column = find_name(table.columns, _SENTENCE_NAMES)
    if sentence_column and sentence_column != word_column:
        ids = table[sentence_column].mask(table[sentence_column] == "").ffill().fillna("")
        starts_sentence |= ids != ids.shift()

    words = table[word_column].replace("", " ")  # where each character has a tag, a space has one too
    tags = _as_iob2(tags if has_prefixes else ("I-" + tags).replace("I-O", "O"), starts_sentence)
    by_number: dict[int, Document] = {}
    for word, tag, number, is_first in zip(words, tags, document_numbers, starts_sentence, strict=True):
        document = by_number.setdefault(number, [])
        if is_first:
            document.append([])
        document[-1].append((word, tag))
    documents = list(by_number.values())

    lengths = starts_sentence.cumsum().value_counts()
    if (lengths > 1).sum() < 2:
        raise DataError(path, "found no sentences. Write one word on each line, and an empty line after each sentence.")
    names = tags[tags.str.startswith("B-")].str[2:].value_counts()
    name_counts = ", ".join(f"{count:,} {kind}" for kind, count in names.items())
    report(
        path,
        f"{len(lengths):,} sentences, {len(words):,} words, {len(documents):,} document(s)",
        " ".join(f"{word}/{tag}" for word, tag in documents[0][0]),
        f"words from column {word_column!r} and tags from column {tag_column!r}",
        f"names: {name_counts or 'none'}",
    )
    return documents


def _split(lines: pd.Series) -> Rows:
    """The cells of each line that has any. Only the first cell of a row may be empty."""
    filled = lines[lines.str.strip() != ""]
    untabbed = filled[~filled.str.contains("\t")]
    separators = [mark for mark in ";," if 2 * untabbed.str.contains(mark).sum() > len(filled)]
    rows = {}
    for number, line in filled.items():
        if separators:
            cells = next(csv.reader([line], delimiter=separators[0], skipinitialspace=True))
        else:
            pieces = line.rstrip().split("\t") if "\t" in line.rstrip() else line.split()
            cells = [unquoted(piece) for piece in pieces]
        first, *rest = cells
        row = [cell.strip() for cell in (first, *filter(None, rest))]
        if any(row):
            rows[number] = row
    return rows


def _usual_rows(path: FilePath, rows: Rows, lines: pd.Series) -> pd.DataFrame:
    """A table of those lines that have the usual number of cells. Its columns count from 1."""
    uncommented = lines[~lines.str.startswith("#")]
    widths = Counter(len(rows[number]) for number in uncommented.index if len(rows[number]) > 1)
    if not widths:
        raise DataError(path, "found no columns. Write one word and its tag on each line.")
    width, _ = widths.most_common(1)[0]
    numbers = [number for number in lines.index if len(rows[number]) == width]
    return pd.DataFrame([rows[number] for number in numbers], index=numbers, columns=range(1, width + 1))


def _with_header(cells: pd.DataFrame) -> pd.DataFrame:
    """If a row near the top names a column of tags, the rows below it, in named columns. Otherwise all rows."""
    for line, row in cells.head(10).iterrows():
        has_tag = row.str.upper().str.fullmatch(_PREFIXED_TAG).any()
        if has_tag:
            break
        if find_name(row, _TAG_NAMES) and row.is_unique:
            body = cells.loc[line + 1 :]
            return body[(body != row).any(axis=1)].set_axis(row.tolist(), axis=1)
    return cells


def _word_and_tag_columns(path: FilePath, table: pd.DataFrame) -> tuple[str | int, str | int]:
    """Tags are in the first column with the most of them. Words are in the first other column that holds no ids."""
    sample = table.head(5000).map(str.upper)
    tag_shares = sample.apply(lambda column: column.str.fullmatch(_PREFIXED_TAG)).mean()
    holds_phrases = sample.isin(["B-NP", "I-NP"]).any()  # CoNLL-2003 tags noun phrases too
    is_id = sample.apply(lambda column: column.str.fullmatch(r"[\d.-]*")) | (sample == sample.shift())
    advice = "Choose those of the words and the tags with --columns, as in --columns 1,2."
    if tag_shares.max() == 0:
        raise DataError(path, f"no column holds tags such as O, B-PER and I-PER. {advice}")
    tag_column = tag_shares.mask(holds_phrases, tag_shares / 2).idxmax()

    others = table.columns.drop(tag_column)
    word_columns = [column for column in others if is_id[column].mean() <= 0.7]
    word_column = find_name(others, _WORD_NAMES) or [*word_columns, *others][0]
    return word_column, tag_column


def _require_comments(path: FilePath, lines: pd.Series, is_empty: pd.Series, first_word: int, width: int) -> None:
    """A line without a word and a tag must be a comment, or a title with an empty line below it."""
    for number, line in lines.items():
        is_title = number < first_word and is_empty[number + 1]
        if not is_title and not line.startswith("#"):
            problem = f"is not {width} columns with a word and its tag (O, B-PER, I-PER, …), as on the other lines"
            raise refusal(path, number, line, f"{problem}. Mend it, or start a comment with #.")


def _as_iob2(tags: pd.Series, starts_sentence: pd.Series) -> pd.Series:
    """B- on the first word of every name, and I- on its other words."""
    places = tags.str[0]
    kinds = tags.str[2:]
    open_kinds = kinds.where(places.isin(["B", "I", "M"]))  # of the names that the next word may continue
    continues = places.isin(["I", "M", "E", "L"]) & (kinds == open_kinds.shift()) & ~starts_sentence
    prefixes = continues.map({True: "I-", False: "B-"})
    return tags.where(tags == "O", prefixes + kinds)
