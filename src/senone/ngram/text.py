"""Sentences as word ids."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from senone.arrays import I32, I64, offsets_of
from senone.errors import SenoneError
from senone.files import PathLike
from senone.ngram.model import END, START, UNKNOWN
from senone.ngram.streams import read_blocks, read_fields

Text = PathLike | Iterable[str | os.PathLike[str]]
"""A file with a sentence on each line; or an iterable of sentences (`str`) and files (`Path`)."""
Splitter = Callable[[str], Sequence[str]]
"""Cuts a line into words, and may respell them."""

START_SPELLINGS = (START, START.upper())
END_SPELLINGS = (END, END.upper())
_BOUNDARY = -1
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
"""How CMU lexicons mark a second pronunciation: `THE(2)`."""


@dataclass(frozen=True)
class Sentences:
    """Sentence i is `tokens[offsets[i]:offsets[i + 1]]`, without `<s>` or `</s>`."""

    words: Sequence[str]
    tokens: I32
    offsets: I64


def read_sentences(text: Text, split: Splitter | None = None) -> Sentences:
    """Number the words as they appear. Without `split`, they are cut at whitespace.

    Line ends, `<s>` and `</s>` all separate sentences; a sentence with no words is none.
    """
    sources = [Path(text)] if isinstance(text, str | os.PathLike) else list(text)
    ids: dict[str, int] = defaultdict(itertools.count().__next__)
    ids.update(dict.fromkeys(START_SPELLINGS + END_SPELLINGS, _BOUNDARY))
    pieces = [np.full(1, _BOUNDARY, np.int32)]
    for block in _blocks(sources):
        if split is None:
            # Files joined with `cat` have byte-order marks in the middle.
            words = block.replace("\ufeff", "").replace("\n", f" {END} ").split()
        else:
            words = [word for line in block.split("\n") for word in (*split(line), END)]
        pieces.append(np.fromiter(map(ids.__getitem__, words), np.int32, len(words)))
    tokens = np.concatenate(pieces)
    lengths = np.diff(np.flatnonzero(tokens == _BOUNDARY)) - 1
    if not lengths.any():
        files = [str(source) for source in sources if not isinstance(source, str)]
        raise SenoneError(
            f"{', '.join(files) or 'The text'}: holds no words. Give a sentence on each line."
        )
    return Sentences(
        [word for word, id in ids.items() if id != _BOUNDARY],
        tokens[tokens != _BOUNDARY],
        offsets_of(lengths[lengths > 0]),
    )


def read_vocabulary(path: PathLike, split: Splitter | None = None) -> set[str]:
    """The first field of each line, so that a lexicon serves as well as a word list."""
    firsts = {_VARIANT.sub("", fields[0]) for _, fields in read_fields(path)}
    words = firsts if split is None else {word for first in firsts for word in split(first)}
    if not words:
        raise SenoneError(f"{path}: holds no words. Give a word at the start of each line.")
    return words


def choose_vocabulary(seen: Sequence[str], wanted: Iterable[str] | None) -> tuple[list[str], I32]:
    """A model's words, sorted and with `<unk>`, and the id among them of each word in `seen`."""
    markers = {*START_SPELLINGS, *END_SPELLINGS, UNKNOWN.upper()}
    words = sorted({UNKNOWN, *(seen if wanted is None else wanted)} - markers)
    ids = {word: id for id, word in enumerate(words)}
    return words, np.array([ids.get(word, ids[UNKNOWN]) for word in seen], np.int32)


def with_boundaries(tokens: I32, offsets: I64, start: int | None, end: int) -> tuple[I32, I64]:
    """Put `end` after each sequence and, if given, `start` before it."""
    tokens = np.insert(tokens, offsets[1:], end)
    offsets = offsets + np.arange(len(offsets))
    if start is not None:
        tokens = np.insert(tokens, offsets[:-1], start)
        offsets = offsets + np.arange(len(offsets))
    return tokens, offsets


def _blocks(sources: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Runs of whole lines."""
    for source in sources:
        if isinstance(source, str):
            yield source + "\n"
        else:
            yield from (block.decode() for _, block in read_blocks(source))
