"""The reader for tagged sentences: one word and its tag on each line, as in the CoNLL layout."""

import re
from collections import Counter

import pandas as pd

from .tables import DataError, FilePath, chosen_columns, decoded, find_name, refusal, report, split, unquoted

Sentence = list[tuple[str, str]]  # (word, tag)
Document = list[Sentence]
Rows = dict[int, list[str]]  # by line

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
    rows = _split(path, lines)
    starts_document = lines.map(_NEW_DOCUMENT.match).notna()
    is_empty = pd.Series(~lines.index.isin(list(rows)), lines.index)
    content = lines[~starts_document & ~is_empty]

    cells = _usual_rows(path, rows, content)
    table = _with_header(cells)
    if table.empty:
        raise DataError(path, "there are no rows below the header")
    if columns:
        chosen = chosen_columns(path, cells, columns)
        word_column, tag_column = chosen.columns
        table = chosen.join(table.drop(columns=chosen.columns, errors="ignore"), how="inner")
    else:
        word_column, tag_column = _word_and_tag_columns(path, table)

    tags = _prefixed_tags(table[tag_column], lines)
    header_lines = cells.index.difference(table.index)
    other_lines = content.drop(tags.index).drop(header_lines)
    _require_comments(path, other_lines, is_empty, tags.index.min(), len(cells.columns))

    table = table.loc[tags.index]
    starts_sentence = _sentence_starts(table.drop(columns=word_column), is_empty | starts_document)
    words = pd.DataFrame({"word": table[word_column].replace("", " ")})  # if each character has a tag, a space has one
    words["tag"] = _as_iob2(tags, starts_sentence)
    words["document"] = starts_document.cumsum()[table.index]
    words["is_first"] = starts_sentence
    lengths = starts_sentence.cumsum().value_counts()
    if (lengths > 1).sum() < 2:
        raise DataError(path, "found no sentences. Write one word on each line, and an empty line after each sentence.")

    documents = _documents(words)
    report(
        path,
        f"{len(lengths):,} sentences, {len(words):,} words, {len(documents):,} document(s)",
        " ".join(f"{word}/{tag}" for word, tag in documents[0][0]),
        f"words from column {word_column!r} and tags from column {tag_column!r}",
        f"names: {_name_counts(words['tag'])}",
    )
    return documents


def _prefixed_tags(cells: pd.Series, lines: pd.Series) -> pd.Series:
    """The cells that are tags. If the file has only bare tags, PERSON becomes I-PERSON."""
    tags = cells.str.upper()
    prefixed = tags[tags.str.fullmatch(_PREFIXED_TAG)]
    if (prefixed != "O").any():
        return prefixed
    is_comment = lines[tags.index].str.startswith("#") & (tags != "O")
    bare = tags[tags.str.fullmatch(_BARE_TAG) & ~is_comment]
    return ("I-" + bare).replace("I-O", "O")


def _sentence_starts(table: pd.DataFrame, is_break: pd.Series) -> pd.Series:
    """Which rows follow a break in the file, or have a new value in the column of sentences."""
    breaks_above = is_break.cumsum()[table.index]
    starts = breaks_above != breaks_above.shift()
    name = find_name(table.columns, _SENTENCE_NAMES)
    if name:
        ids = table[name].mask(table[name] == "").ffill().fillna("")
        starts |= ids != ids.shift()
    return starts


def _documents(words: pd.DataFrame) -> list[Document]:
    by_number: dict[int, Document] = {}
    for row in words.itertuples():
        document = by_number.setdefault(row.document, [])
        if row.is_first:
            document.append([])
        document[-1].append((row.word, row.tag))
    return list(by_number.values())


def _name_counts(tags: pd.Series) -> str:
    kinds = tags[tags.str.startswith("B-")].str[2:]
    counts = [f"{count:,} {kind}" for kind, count in kinds.value_counts().items()]
    return ", ".join(counts) or "none"


def _split(path: FilePath, lines: pd.Series) -> Rows:
    """The cells of each line that has any. Only the first cell of a row may be empty."""
    filled = lines[lines.str.strip() != ""]
    untabbed = filled[~filled.str.contains("\t")]
    separators = [mark for mark in ";," if 2 * untabbed.str.contains(mark).sum() > len(filled)]
    if separators:
        table = split(path, "\n".join(lines), separators[0], is_quoted=True)
        pieces = pd.Series(table.to_numpy().tolist(), table.index)
    else:
        pieces = filled.str.rstrip().map(_split_at_spaces)
    rows = {}
    for number, (first, *rest) in pieces.items():
        if first or any(rest):
            rows[number] = [first, *filter(None, rest)]
    return rows


def _split_at_spaces(line: str) -> list[str]:
    """Between tabs, a word may hold a space."""
    pieces = line.split("\t") if "\t" in line else line.split()
    return [unquoted(piece).strip() for piece in pieces]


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
