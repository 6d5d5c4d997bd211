"""One reader for the lexicon files of CMUdict, Kaldi, HTK and MFA.

They all fit `word [output] probabilities phones`, so no style has to be named. Each step works on
a whole column and is skipped if the file lacks its feature, as lexicons can be very long.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from senone.corpus.text import normalise
from senone.errors import SenoneError
from senone.files import PathLike, read_text

_LINE_COMMENT = re.compile(r"^[ \t]*(?:;;;|#+(?!\S)).*", re.MULTILINE)
_TRAILING_COMMENT = re.compile(r"(?<=\S)[ \t]+#.*")
_ENTRY = re.compile(r'^[^\S\n]*("[^"\n]+"(?!\S)|\S+)[^\S\n]*(.*)', re.MULTILINE)
_VARIANT_NUMBER = re.compile(r"\((?<=.\()\d+\)$", re.MULTILINE)
_PHRASE_BEFORE_TAB = re.compile(r"^[^\s\"]+(?: [^\s\d\[]\S*)+(?=\t\S)", re.MULTILINE)
_OUTPUT_SYMBOL = re.compile(r"^(?:\[\]\s*|\[[^\]]*\]\s+(?=\S))")
_SHORT_PAUSE = re.compile(r"(?<=\S)(?:\s+(?:sp|sil))+\s*$")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_FRACTION = re.compile(r"-?(?:\d*[.,]\d+|\d+\.|\d+(?=[eE][-+]?\d))(?:[eE][-+]?\d+)?(?!\S)")
_SILENCE_COLUMNS = 3
"""Kaldi and MFA may follow the probability with three figures on silence around the word."""

_Fail = Callable[[int, str], SenoneError]
"""Makes the error for an entry, given its index and what is wrong."""


class Entries(NamedTuple):
    """A lexicon's lines, as columns."""

    words: list[str]
    pronunciations: list[str]
    """Phones separated by whitespace."""
    probabilities: list[float]


def read_entries(path: PathLike) -> Entries:
    """Parse and check a lexicon file."""
    text = _join_phrases(_without_comments(unicodedata.normalize("NFC", read_text(path))))
    rows = _ENTRY.findall(text)
    if not rows:
        raise SenoneError(f"{path}: no entries. Each line should hold a word and then its phones.")
    words, rests = [row[0] for row in rows], [row[1] for row in rows]

    def fail(entry: int, cause: str) -> SenoneError:
        line = [n for n, content in enumerate(text.split("\n"), 1) if content.strip()][entry]
        return SenoneError(f"{path}, line {line}: {rows[entry][0]!r} {cause}")

    with_htk_marks = rests
    if "[" in text:
        rests = [_OUTPUT_SYMBOL.sub("", rest) if rest[:1] == "[" else rest for rest in rests]
    is_htk = rests != with_htk_marks
    probabilities = _take_probabilities(rests, fail)
    if "" in rests:
        raise fail(rests.index(""), "has no phones. Put them after it, separated by spaces.")
    if "sp" in text or "sil" in text:
        with_htk_marks, rests = rests, list(map(_without_short_pause, rests))
        is_htk = is_htk or rests != with_htk_marks
    if is_htk or '"' in text or "\\" in text:
        words = [_unquote(word, is_htk) for word in words]
    words = _VARIANT_NUMBER.sub("", "\n".join(words)).split("\n")
    if not text.isascii() and "" in (keys := normalise("\n".join(words)).split("\n")):
        raise fail(keys.index(""), "is only invisible characters. Delete them.")
    return Entries(words, rests, probabilities)


def _without_comments(text: str) -> str:
    """Line numbers are kept."""
    if ";;;" in text or "#" in text:
        text = _TRAILING_COMMENT.sub("", _LINE_COMMENT.sub("", text))
    return text


def _join_phrases(text: str) -> str:
    """Where a tab ends the word, `new york` is the word `new_york`, not `new` with a phone."""
    if "\t" not in text or not (phrases := _PHRASE_BEFORE_TAB.findall(text)):
        return text
    if len(phrases) > len(re.findall(r"^\S+\t", text, re.MULTILINE)):
        return text
    return _PHRASE_BEFORE_TAB.sub(lambda match: match[0].replace(" ", "_"), text)


def _take_probabilities(rests: list[str], fail: _Fail) -> list[float]:
    """Remove the numeric columns from `rests`, in place, and return the first of them.

    Phones may be digits, so a bare `1` is a probability only if other lines have fractions
    there, or if every line starts with it.
    """
    probabilities = [1.0] * len(rests)
    rows = {i: rest.split() for i, rest in enumerate(rests) if rest[:1] in "0123456789.-" and rest}
    all_certain = len(rows) == len(rests) and all(r[0] == "1" and r[1:] for r in rows.values())
    if not all_certain and not any(_FRACTION.match(row[0]) for row in rows.values()):
        return probabilities
    has_silence_columns = any(row[1:] and _FRACTION.match(row[1]) for row in rows.values())
    for entry, row in rows.items():
        if not (_FRACTION.match(row[0]) or row[0] in ("0", "1")):
            continue
        probabilities[entry] = float(row[0].replace(",", "."))
        if not 0 < probabilities[entry] <= 1:
            raise fail(entry, f"has the probability {row[0]}. Give one above 0 and at most 1.")
        phones = row[1:]
        if has_silence_columns and all(map(_is_number, phones[:_SILENCE_COLUMNS])):
            phones = phones[_SILENCE_COLUMNS:]
        if phones and _FRACTION.match(phones[0]):
            raise fail(entry, "has an unusual count of numbers. Give 1 or 4 before the phones.")
        rests[entry] = " ".join(phones)
    return probabilities


def _is_number(field: str) -> bool:
    return field.isdecimal() or _FRACTION.match(field) is not None


def _without_short_pause(phones: str) -> str:
    return _SHORT_PAUSE.sub("", phones) if phones.rstrip().endswith(("sp", "sil")) else phones


def _unquote(word: str, is_htk: bool) -> str:
    """Undo HTK's quoting. Elsewhere single quotes are apostrophes, as in CMUdict's `'N'`."""
    if len(word) > 2 and word[0] == word[-1] and word[0] in ("\"'" if is_htk else '"'):
        word = word[1:-1]
    elif "\\" not in word:
        return word
    # HTK writes each byte outside ASCII as an octal escape.
    unescaped = _ESCAPE.sub(
        lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], word.encode()
    )
    return "_".join(unescaped.decode(errors="backslashreplace").split()) or "_"
