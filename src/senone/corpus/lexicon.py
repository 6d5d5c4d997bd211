"""Words and their pronunciations, kept as flat arrays."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from senone.archive import State
from senone.arrays import F32, I32, Array, offsets_of, owners_of, ranges
from senone.corpus.lexicon_file import Entries, read_entries
from senone.corpus.text import is_tag, normalise
from senone.errors import SenoneError
from senone.files import PathLike

_END = "\0"
"""Closes each pronunciation, so that all can be split in one call."""


@dataclass(frozen=True, eq=False, repr=False)
class Lexicon:
    """W words with P pronunciations. Every word has one or more, and none is empty."""

    words: Sequence[str]
    """[W] normalised forms, in order of first appearance."""
    spellings: Sequence[str]
    """[W] each word as it was first written."""
    phones: tuple[str, ...]
    """The phones in use, sorted."""
    word_starts: I32
    """[W + 1] offsets into the pronunciations."""
    pronunciation_starts: I32
    """[P + 1] offsets into `phone_ids`."""
    phone_ids: I32
    """Indices into `phones`."""
    probabilities: F32
    """[P] in (0, 1], as given: a word's need not sum to 1."""
    graphemic: bool = False
    """Whether the phones are letters, so that any new word can be spelled out."""

    @cached_property
    def index(self) -> Mapping[str, int]:
        """From a normalised word to its place in `words`."""
        return dict(zip(self.words, count(), strict=False))

    def __contains__(self, word: object) -> bool:
        return word in self.index

    def __repr__(self) -> str:
        return f"<Lexicon of {len(self.words)} words and {len(self.phones)} phones>"

    def pronunciations(self, word: str) -> list[tuple[tuple[str, ...], float]]:
        """A word's phone sequences with their probabilities; none if the word is unknown."""
        place = self.index.get(normalise(word))
        if place is None:
            return []
        starts = self.pronunciation_starts
        return [
            (
                tuple(self.phones[phone] for phone in self.phone_ids[starts[i] : starts[i + 1]]),
                float(self.probabilities[i]),
            )
            for i in range(self.word_starts[place], self.word_starts[place + 1])
        ]

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, Sequence[str], float]]) -> "Lexicon":
        """From (word, phones, probability). Repeats are merged, keeping the highest probability."""
        return _from_columns(_checked_columns(entries), graphemic=False)

    @classmethod
    def from_spelling(cls, words: Iterable[str]) -> "Lexicon":
        """Letters as phones. Tags, and words with no letter or digit, are left unknown."""
        spelled = ((word, graphemes(word)) for word in dict.fromkeys(words) if not is_tag(word))
        entries = ((word, letters, 1.0) for word, letters in spelled if letters)
        return _from_columns(_checked_columns(entries), graphemic=True)

    def extended(self, other: "Lexicon") -> "Lexicon":
        """With `other`'s words added, or replacing ours. Our words keep their places."""
        added = [i for i, word in enumerate(other.words) if word not in self.index]
        places = np.array([self.index.get(word, -1) for word in other.words], np.int64)
        places[added] = len(self.words) + np.arange(len(added))
        ours, theirs = owners_of(self.word_starts), places[owners_of(other.word_starts)]
        phones = list(dict.fromkeys(self.phones + other.phones))
        their_phones = np.array([phones.index(phone) for phone in other.phones], np.int32)
        pool = _Pool(
            owners=np.concatenate([ours, theirs]),
            starts=np.concatenate(
                [self.pronunciation_starts[:-1], other.pronunciation_starts + len(self.phone_ids)]
            ),
            probabilities=np.concatenate([self.probabilities, other.probabilities]),
            phones=phones,
            phone_ids=np.concatenate([self.phone_ids, their_phones[other.phone_ids]]),
        )
        return pool.lexicon(
            keep=np.concatenate([~np.isin(ours, places), np.ones(len(theirs), bool)]),
            words=(*self.words, *(other.words[i] for i in added)),
            spellings=(*self.spellings, *(other.spellings[i] for i in added)),
            graphemic=self.graphemic,
        )

    def to_state(self) -> State:
        # One long string loads several times faster than a JSON list of words.
        return {
            "words": " ".join(self.words),
            "spellings": " ".join(self.spellings),
            "phones": list(self.phones),
            "word_starts": self.word_starts,
            "pronunciation_starts": self.pronunciation_starts,
            "phone_ids": self.phone_ids,
            "probabilities": self.probabilities,
            "graphemic": self.graphemic,
        }

    @classmethod
    def from_state(cls, state: State) -> "Lexicon":
        """Raises one of `archive.MALFORMED` if the parts do not fit together."""
        lexicon = cls(
            words=tuple(state["words"].split()),
            spellings=tuple(state["spellings"].split()),
            phones=tuple(state["phones"]),
            word_starts=np.asarray(state["word_starts"], np.int32),
            pronunciation_starts=np.asarray(state["pronunciation_starts"], np.int32),
            phone_ids=np.asarray(state["phone_ids"], np.int32),
            probabilities=np.asarray(state["probabilities"], np.float32),
            graphemic=bool(state["graphemic"]),
        )
        if not lexicon._is_consistent():
            raise ValueError("the parts of its lexicon do not fit together")
        return lexicon

    def _is_consistent(self) -> bool:
        ids, probabilities = self.phone_ids, self.probabilities
        return (
            len(self.words) == len(self.spellings)
            and ids.ndim == probabilities.ndim == 1
            and _are_offsets(self.word_starts, len(self.words), len(probabilities))
            and _are_offsets(self.pronunciation_starts, len(probabilities), len(ids))
            and bool(((ids >= 0) & (ids < len(self.phones))).all())
            and bool(((probabilities > 0) & (probabilities <= 1)).all())
        )


def read_lexicon(path: PathLike) -> Lexicon:
    """Read a lexicon in the style of CMUdict, Kaldi, HTK or MFA."""
    return _from_columns(read_entries(path), graphemic=False)


def graphemes(word: str) -> list[str]:
    """A word's letters and digits, each with its combining marks."""
    letters: list[str] = []
    for character in normalise(word):
        if "가" <= character <= "힣":  # A Hangul syllable is a block of two or three letters.
            letters += unicodedata.normalize("NFD", character)
        elif character.isalnum():
            letters.append(character)
        elif letters and unicodedata.category(character)[0] == "M":
            letters[-1] += character
    return letters


@dataclass(frozen=True)
class _Pool:
    """N pronunciations in any order, from which a lexicon is gathered."""

    owners: Array
    """[N] the word of each."""
    starts: Array
    """[N + 1] offsets into `phone_ids`."""
    probabilities: Array
    phones: Sequence[str]
    phone_ids: Array

    def lexicon(
        self, keep: Array, words: Sequence[str], spellings: Sequence[str], graphemic: bool
    ) -> Lexicon:
        """Group the pronunciations that `keep` [N] marks by word, and sort the phones in use."""
        kept = np.flatnonzero(keep)
        kept = kept[np.argsort(self.owners[kept], kind="stable")]
        lengths = np.diff(self.starts)[kept]
        phone_ids = self.phone_ids[ranges(self.starts[kept], lengths)]
        used = sorted(np.flatnonzero(np.bincount(phone_ids)).tolist(), key=self.phones.__getitem__)
        renumbered = np.zeros(len(self.phones), np.int32)
        renumbered[used] = np.arange(len(used))
        return Lexicon(
            words=words,
            spellings=spellings,
            phones=tuple(self.phones[phone] for phone in used),
            word_starts=offsets_of(np.bincount(self.owners[kept])).astype(np.int32),
            pronunciation_starts=offsets_of(lengths).astype(np.int32),
            phone_ids=renumbered[phone_ids],
            probabilities=self.probabilities[kept],
            graphemic=graphemic,
        )


def _checked_columns(entries: Iterable[tuple[str, Sequence[str], float]]) -> Entries:
    columns = Entries([], [], [])
    for word, phones, probability in entries:
        pronunciation = " ".join(phones)
        if word.split() != [word] or not normalise(word):
            raise SenoneError(f"Lexicon word {word!r} is empty or has spaces. Give single words.")
        if isinstance(phones, str) or not phones or pronunciation.split() != list(phones):
            raise SenoneError(
                f"Lexicon word {word!r} has the phones {phones!r}. "
                "Give a list of one or more phones, with no spaces in them."
            )
        if not 0 < probability <= 1:
            raise SenoneError(
                f"Lexicon word {word!r} has the probability {probability}. "
                "Give one above 0 and at most 1."
            )
        columns.words.append(word)
        columns.pronunciations.append(pronunciation)
        columns.probabilities.append(probability)
    return columns


def _from_columns(entries: Entries, graphemic: bool) -> Lexicon:
    words, owners = _number(normalise("\n".join(entries.words)).split())
    phones, stream = _number(f" {_END} ".join(["", *entries.pronunciations, ""]).split())
    ends = np.flatnonzero(stream == 0)  # The stream opens with `_END`, so that is number 0.
    pool = _Pool(
        owners=owners,
        starts=ends - np.arange(len(ends)),
        probabilities=np.array(entries.probabilities, np.float32).clip(np.finfo(np.float32).tiny),
        phones=phones,
        phone_ids=stream[stream != 0],
    )
    first_entries = np.unique(owners, return_index=True)[1].tolist()
    spellings = tuple(map(entries.words.__getitem__, first_entries))
    return pool.lexicon(_merge_repeats(pool), words, spellings, graphemic)


def _number(names: list[str]) -> tuple[tuple[str, ...], I32]:
    """The distinct names in order of first appearance, and each name's place among them."""
    places: dict[str, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, names), np.int32, len(names))
    return tuple(places), numbers


def _merge_repeats(pool: _Pool) -> Array:
    """Mark the first of each word's equal pronunciations, and give it their top probability."""
    keep = np.ones(len(pool.owners), bool)
    variants = np.flatnonzero(np.bincount(pool.owners)[pool.owners] > 1)
    columns = (variants, pool.owners[variants], pool.starts[variants], pool.starts[variants + 1])
    firsts: dict[tuple[int, bytes], int] = {}
    for entry, owner, start, end in zip(*(column.tolist() for column in columns), strict=True):
        first = firsts.setdefault((owner, pool.phone_ids[start:end].tobytes()), entry)
        if first != entry:
            keep[entry] = False
            pool.probabilities[first] = pool.probabilities[[first, entry]].max()
    return keep


def _are_offsets(offsets: I32, items: int, total: int) -> bool:
    return (
        offsets.shape == (items + 1,)
        and (offsets[0], offsets[-1]) == (0, total)
        and bool((offsets[1:] > offsets[:-1]).all())
    )
