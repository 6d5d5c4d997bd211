"""What may be said: an ARPA model, a JSGF grammar or a word list, told apart by content."""

import math
import os
import re
from collections.abc import Iterable
from contextlib import closing

from senone.decode.automaton import Automaton
from senone.decode.words import is_marker
from senone.errors import SenoneError, UsageError
from senone.files import PathLike
from senone.ngram.cache import load_model
from senone.ngram.model import BackoffModel
from senone.ngram.streams import read_blocks, read_fields

LanguageLike = PathLike | BackoffModel | Iterable[str]
"""A file, a model, or the entries of a word list."""

_JSGF = re.compile(rb"^\s*(#JSGF|grammar\s+\S+\s*;|(public\s*)?<[^<>\s]+>\s*=)", re.MULTILINE)
_ARPA = re.compile(rb"^\s*(\\data\\|\\\d+-grams:|ngram\s+\d+\s*=)", re.MULTILINE | re.IGNORECASE)
_NGRAM_LINE = re.compile(r"-\d+\.\d+")


def as_language(source: LanguageLike, *, isolated: bool = False) -> BackoffModel:
    """With `isolated`, an utterance is exactly one entry of a word list, not any string of them."""
    if isinstance(source, BackoffModel):
        name = "The language model"
    elif not isinstance(source, str | os.PathLike):
        return word_list([entry.split() for entry in source], isolated, "The word list")
    else:
        name, kind = str(source), _kind_of(source)
        if kind == "list":
            return word_list(_entries(source), isolated, name)
    if isolated:
        raise UsageError(f"{name}: is no word list, so it has no entries to isolate. Give a list.")
    if isinstance(source, BackoffModel):
        return source
    if kind == "jsgf":
        from senone.decode.jsgf import read_jsgf

        return read_jsgf(source)
    return load_model(source)


def word_list(entries: list[list[str]], isolated: bool, name: str) -> BackoffModel:
    """All words are equally likely or, if `isolated`, all entries."""
    entries = [[word for word in entry if not is_marker(word)] for entry in entries]
    if not isolated:
        entries = [[word] for entry in entries for word in entry]
    choices = dict.fromkeys(tuple(entry) for entry in entries if entry)
    if not choices:
        raise SenoneError(f"{name}: holds no words. Give one word on each line.")
    automaton = Automaton(name)
    target = automaton.FINAL if isolated else automaton.START
    for choice in choices:
        automaton.phrase(automaton.START, target, list(choice), -math.log(len(choices)))
    if not isolated:
        automaton.arc(automaton.START, automaton.FINAL)
    return automaton.model()


def _kind_of(path: PathLike) -> str:
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return "arpa"  # A pipe can be read only once; the reader explains anything else.
    with closing(read_blocks(path)) as blocks:  # type: ignore[type-var]
        _, head = next(blocks, (1, b""))
    suffixes = os.fspath(path).lower().split(".")[-2:]
    if _ARPA.search(head):
        return "arpa"
    if _JSGF.search(head) or suffixes[-1] in ("jsgf", "gram"):
        return "jsgf"
    return "arpa" if "arpa" in suffixes else "list"


def _entries(path: PathLike) -> list[list[str]]:
    entries = []
    for line, fields in read_fields(path):
        if len(fields) > 1 and _NGRAM_LINE.fullmatch(fields[0]):
            raise SenoneError(
                f"{path}, line {line}: looks like an n-gram, but no `\\data\\` line comes before "
                "it. Give the whole ARPA file, or a list of words alone."
            )
        entries.append(fields)
    return entries
