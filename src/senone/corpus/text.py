"""From a transcript as typed to the words that a lexicon knows."""

import re
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache

_LOOKALIKES = {"’": "'", "‘": "'", "‐": "-", "‑": "-"}
# Soft hyphen, zero-width space, direction marks, word joiner and byte-order mark.
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_REPLACEMENTS = _LOOKALIKES | dict.fromkeys(_INVISIBLE, "")
_REPLACED = re.compile(f"[{''.join(_REPLACEMENTS)}]")

_TAG = re.compile(r"(\[[^\[\]\s]+\]|<[^<>\s]+>|\{[^{}\s]+\}|\+\+\w+\+\+)")
# Longer bracketed text is more often speech than the description of a noise.
_SPACED_TAG = re.compile(r"\[\w+(?: \w+){1,2}\]|<\w+(?: \w+){1,2}>|\{\w+(?: \w+){1,2}\}")
# Punctuation that is never inside a word; a comma between digits is part of a number.
_BREAK = re.compile(r'[;!?…–—―"“”„«»()、。，！？；：،؛؟]|--+|\.\.+|(?<!\d),|,(?!\d)')
_JOINERS = (re.compile(r"[-‐‑/]"), re.compile(r"_|(?<!\d)[.:]|[.:](?!\d)"))
_APOSTROPHE = re.compile(r"['’]")
_MOST_PUNCTUATION_KEPT = 2
_CACHED_PIECES = 1 << 16


@dataclass(frozen=True, slots=True)
class Token:
    """One word of a transcript. Neither form holds whitespace."""

    typed: str
    """The word as the transcript has it, less the punctuation around it."""
    word: str
    """Its normalised form, which is what a lexicon is asked for."""


def normalise(word: str) -> str:
    """The key under which lexicons and language models store a word.

    Lower case rather than `casefold`, which would merge "Maße" and "Masse". Many words may be
    normalised in one call, joined by newlines.
    """
    if word.isascii():
        return word.lower()
    plain = _REPLACED.sub(lambda match: _REPLACEMENTS[match[0]], word)
    # Turkish İ lowers to i plus a second, combining dot.
    return unicodedata.normalize("NFC", plain.lower().replace("i\u0307", "i"))


def is_tag(word: str) -> bool:
    """Whether a word marks an event, like `[noise]`, `<unk>`, `{LG}` or `++COUGH++`."""
    return _TAG.fullmatch(word) is not None


def tokenize(text: str, known: Container[str] | None) -> list[Token]:
    """Cut a transcript into words, so that case and punctuation never make one unknown.

    `known` holds normalised words. An unknown word is still a token. With None, words lose their
    surrounding punctuation and keep their inner hyphens and apostrophes.
    """
    if "[" in text or "<" in text or "{" in text:
        text = _SPACED_TAG.sub(lambda match: match[0].replace(" ", "_"), text)
    if known is None:
        return [token for piece in text.split() for token in _without_lexicon(piece)]
    tokens = []
    for piece in text.split():
        token = _as_typed(piece)
        if token is None:
            continue
        if token.word in known:
            tokens.append(token)
        else:
            tokens += _resolve(piece, known)
    return tokens


@lru_cache(_CACHED_PIECES)
def _as_typed(piece: str) -> Token | None:
    start, end = _core(piece)
    return Token(piece, normalise(piece)) if start < end else None


@lru_cache(_CACHED_PIECES)
def _without_lexicon(piece: str) -> tuple[Token, ...]:
    return tuple(_resolve(piece, ()))


def _resolve(piece: str, known: Container[str]) -> list[Token]:
    """The tokens of some text without whitespace, cutting no more than is needed."""
    start, end = _core(piece)
    if start == end:
        return []
    if is_tag(piece):
        return [Token(piece, normalise(piece))]
    if len(parts := _TAG.split(piece)) > 1:
        return _lookup_as_typed(piece, known) or _resolve_all(parts, known)
    for candidate in _trimmings(piece, start, end):
        if found := _lookup_as_typed(candidate, known):
            return found
    if len(parts := _BREAK.split(piece)) > 1:
        return _resolve_all(parts, known)
    core = piece[start:end]
    for joiner in _JOINERS:
        if len(parts := joiner.split(core)) > 1:
            tokens = _resolve_all(parts, known)
            if any(token.word in known for token in tokens):
                return tokens
    return _split_clitic(core, known) or [Token(core, normalise(core))]


def _resolve_all(parts: list[str], known: Container[str]) -> list[Token]:
    return [token for part in parts for token in _resolve(part, known)]


def _lookup_as_typed(typed: str, known: Container[str]) -> list[Token]:
    """Its one token, if known. Capital I and SS each have a second lower-case form."""
    for form in (typed, typed.replace("I", "ı"), typed.replace("SS", "ß")):
        if (word := normalise(form)) in known:
            return [Token(typed, word)]
    return []


def _trimmings(piece: str, start: int, end: int) -> Iterator[str]:
    """`piece` with ever less of its outer punctuation: `'em,` may be `'em`, and then `em`."""
    yield piece
    for first in range(max(start - _MOST_PUNCTUATION_KEPT, 0), start + 1):
        for stop in range(min(end + _MOST_PUNCTUATION_KEPT, len(piece)), end - 1, -1):
            yield piece[first:stop]


def _split_clitic(core: str, known: Container[str]) -> list[Token]:
    """`l'homme` as `l'` and `homme`, or `Ann's` as `Ann` and `'s`, if both halves are known."""
    for match in _APOSTROPHE.finditer(core):
        for cut in (match.end(), match.start()):
            tokens = _lookup_as_typed(core[:cut], known) + _lookup_as_typed(core[cut:], known)
            if len(tokens) == 2:
                return tokens
    return []


def _core(piece: str) -> tuple[int, int]:
    """The start and end of what is left of `piece` without its outer punctuation."""
    start, end = 0, len(piece)
    while start < end and _is_punctuation(piece[start]):
        start += 1
    while start < end and _is_punctuation(piece[end - 1]):
        end -= 1
    return start, end


@lru_cache(_CACHED_PIECES)
def _is_punctuation(character: str) -> bool:
    if character in "&%@":  # Unicode calls these punctuation, but people say them.
        return False
    category = unicodedata.category(character)
    return category[0] == "P" or category in ("Sk", "So", "Cc") or character in "<>|~" + _INVISIBLE
