"""Text that any console can show. Piped output on Windows is cp1252 or cp949, and cannot hold ∂ or ‖."""

import codecs
import io
import sys
import unicodedata

_STAND_INS = {
    "∂": "d", "‖": "|", "×": "x", "⊙": "*", "·": "*", "−": "-", "–": "-", "→": "->", "←": "<-", "≥": ">=", "≤": "<=",
    "±": "+/-", "²": "^2", "¼": "1/4", "½": "1/2", "σ": "sigma", "ε": "eps", "Σ": "Sum", "∇": "grad ", "’": "'",
}  # fmt: skip
_HANDLER = "minigrad.stand_ins"


def printable(text: str) -> str:
    """The text, with a stand-in for each character that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, _HANDLER).decode(encoding)


def use_stand_ins() -> None:
    """Make every `print` safe. It is for programs, such as the demo: a library leaves standard output alone."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=_HANDLER)


def _stand_in(character: str) -> str:
    """∂ becomes d, ₜ becomes t, and é becomes e. Any other character is escaped, so that names stay distinct."""
    if character in _STAND_INS:
        return _STAND_INS[character]
    decomposed = unicodedata.normalize("NFKD", character)
    letters = decomposed.encode("ascii", "ignore").decode()
    if letters:
        return letters
    return character.encode("ascii", "backslashreplace").decode()


def _replace(error: UnicodeEncodeError) -> tuple[str, int]:
    characters = error.object[error.start : error.end]
    replacement = "".join(map(_stand_in, characters))
    return replacement, error.end


codecs.register_error(_HANDLER, _replace)  # type: ignore[arg-type]  # it is used only to encode
