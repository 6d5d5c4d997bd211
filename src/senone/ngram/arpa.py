"""Reading and writing ARPA back-off models."""

import re
from dataclasses import dataclass, field

import numpy as np

from senone.arrays import F32, I32
from senone.errors import SenoneError
from senone.files import PathLike
from senone.ngram.arpa_lines import (
    Entries,
    EntryFormatter,
    Hashes,
    WordIndex,
    parse_entries,
    why_not_an_entry,
)
from senone.ngram.model import END, BackoffModel, find_marker
from senone.ngram.streams import read_blocks, writing
from senone.ngram.table import NgramTable, tree_of

_COUNT = re.compile(r"ngram (\d{1,9}) ?= ?(\d{1,18})", re.IGNORECASE)
_SECTION = re.compile(r"\\(\d{1,9})-grams:", re.IGNORECASE)
_FIELD = re.compile(r"[^\x00-\x20]+")
_IRSTLM_FORMATS = ("iARPA", "qARPA")
_LINES_PER_WRITE = 1 << 16


def read_arpa(path: PathLike) -> BackoffModel:
    """Parse an ARPA file, plain or compressed. `cache.load_model` avoids doing so twice."""
    reader = _Reader(path)
    for line, block in read_blocks(path):
        reader.read(block, line)
    table = reader.finish()
    return BackoffModel.from_table(reader.words, table)


def write_arpa(model: BackoffModel, path: PathLike) -> None:
    """Write atomically, with six decimals; compressed if the name ends in `.gz`."""
    table = model.table()
    if not (np.isfinite(table.log_prob).all() and np.isfinite(table.backoff).all()):
        raise SenoneError(
            f"{path}: not saved, because the model holds a score that is not a number. "
            "This is a fault in senone; please report it."
        )
    for word in model.words:
        if not _FIELD.fullmatch(word):
            raise SenoneError(
                f"{path}: not saved, because ARPA cannot hold the word {word!r}. "
                "Remove spaces and control characters from the words."
            )
    formatter = EntryFormatter([word.encode() for word in model.words])
    with writing(path) as file:
        file.write(b"\\data\\\n")
        for order, count in enumerate(model.counts, 1):
            file.write(b"ngram %d=%d\n" % (order, count))
        for order in range(1, model.order + 1):
            file.write(b"\n\\%d-grams:\n" % order)
            level = table.tree.level(order)
            for start in range(level.start, level.stop, _LINES_PER_WRITE):
                rows = slice(start, min(start + _LINES_PER_WRITE, level.stop))
                ngrams = table.tree.spell(rows, order)
                file.write(formatter.format(ngrams, table.log_prob[rows], table.backoff[rows]))
        file.write(b"\n\\end\\\n")


@dataclass
class _Section:
    """The n-grams of one order, in the pieces in which they were read."""

    promised: int
    count: int = 0
    ngrams: list[I32] = field(default_factory=list)
    scores: list[F32] = field(default_factory=list)
    lines: list[I32] = field(default_factory=list)


class _Reader:
    """Follows the structure of the file; runs of n-gram lines go to compiled code."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.line = 1
        self.in_data = False
        self.ended = False
        self.order = 0
        """The section being read; 0 in the header."""
        self.sections: list[_Section] = []
        self.words: list[str] = []
        self.word_hashes: list[Hashes] = [np.empty(0, np.uint64)]
        self.index = WordIndex(self.word_hashes[0])

    def read(self, block: bytes, line: int) -> None:
        position = 0
        while position < len(block) and not self.ended:
            if self.order:
                entries, position, line = parse_entries(block, position, line, self.order)
                self._add(entries, block)
                self.line = line - 1
            if position < len(block):
                stop = block.index(b"\n", position) + 1
                self.line = line
                self._read_line(_FIELD.findall(block[position:stop].decode()))
                position, line = stop, line + 1

    def finish(self) -> NgramTable:
        if not self.in_data:
            raise self._error(
                "the file ends without a \\data\\ line, so it is not an ARPA model",
                "Check the path; `senone lm train` makes a model from text.",
            )
        if not self.ended:
            raise self._error(
                "the file ends before \\end\\, so it was cut short", "Copy or make it again."
            )
        ngrams = [
            np.concatenate([np.empty((0, order), np.int32), *section.ngrams])
            for order, section in enumerate(self.sections, 1)
        ]
        tree, numbers = tree_of(len(self.words), ngrams)
        log_prob = np.full(len(tree.word), np.nan, np.float32)
        backoff = np.zeros(len(tree.word), np.float32)
        for order, section in enumerate(self.sections, 1):
            if section.count:
                rows = numbers[order - 1]
                log_prob[rows], backoff[rows] = np.concatenate(section.scores).T
                if np.count_nonzero(~np.isnan(log_prob[tree.level(order)])) < section.count:
                    raise self._repeated(section, rows)
        return NgramTable(tree, log_prob, backoff)

    def _read_line(self, fields: list[str]) -> None:
        text = " ".join(fields)
        if not self.in_data:
            if text in _IRSTLM_FORMATS:
                raise self._error(
                    f"this is IRSTLM's own {text} format",
                    "Convert it with `compile-lm --text=yes`.",
                )
            self.in_data = text.lower() == "\\data\\"
        elif self.sections and text.lower() == "\\end\\":
            self._move_to(len(self.sections) + 1)
            self.ended = True
        elif match := _SECTION.fullmatch(text):
            if not self.order < int(match[1]) <= len(self.sections):
                raise self._error(
                    f"{text} is out of order, or the header has no count for it",
                    "Correct the header or the sections.",
                )
            self._move_to(int(match[1]))
        elif self.order:
            raise self._error(
                why_not_an_entry(fields, self.order),
                "Correct the line; if it is the last, the file was cut short.",
            )
        elif text:
            match = _COUNT.fullmatch(text)
            if not match or int(match[1]) != len(self.sections) + 1:
                raise self._error(
                    f"expected `ngram {len(self.sections) + 1}=COUNT`, found {text[:40]!r}",
                    "Correct the header.",
                )
            self.sections.append(_Section(promised=int(match[2])))

    def _move_to(self, next_order: int) -> None:
        """Close the current section, and any that are left out before the next."""
        for order in range(max(self.order, 1), next_order):
            section = self.sections[order - 1]
            if section.count != section.promised:
                raise self._error(
                    f"the header promises {section.promised} {order}-grams, "
                    f"but there are {section.count}",
                    "If lines were added or removed on purpose, correct the header.",
                )
            if order == 1:
                self._close_vocabulary()
        self.order = next_order

    def _close_vocabulary(self) -> None:
        if find_marker(self.words, END) is None:
            raise self._error(
                f"the 1-grams lack {END}, so no sentence could end",
                "Train the model with sentence boundaries.",
            )
        hashes = np.concatenate(self.word_hashes)
        self.index = WordIndex(hashes)
        if len(set(self.words)) < len(self.words):
            raise self._repeated(self.sections[0], self.index.find(hashes))

    def _add(self, entries: Entries, block: bytes) -> None:
        section = self.sections[self.order - 1]
        if self.order == 1:
            ngrams = section.count + np.arange(len(entries.hashes), dtype=np.int32)[:, None]
            self.words += [block[a:b].decode() for a, b in entries.places[:, 1:].tolist()]
            self.word_hashes.append(entries.hashes[:, 0].copy())
        else:
            ngrams = self.index.find(entries.hashes)
            if ngrams.min(initial=0) < 0:
                row, column = np.argwhere(ngrams < 0)[0]
                self.line, _, stop = entries.places[row].tolist()
                text = block[block.rfind(b"\n", 0, stop) + 1 : stop].decode()
                raise self._error(
                    f"the word {_FIELD.findall(text)[column + 1][:40]!r} is not among the 1-grams",
                    "Add it there, or correct the line.",
                )
        section.count += len(ngrams)
        section.ngrams.append(ngrams)
        section.scores.append(entries.scores)
        section.lines.append(entries.places[:, 0].astype(np.int32))

    def _repeated(self, section: _Section, numbers: I32) -> SenoneError:
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        row = np.flatnonzero(first[inverse] != np.arange(len(numbers)))[0]
        lines = np.concatenate(section.lines)
        self.line = int(lines[row])
        spelled = " ".join(self.words[word] for word in np.concatenate(section.ngrams)[row])
        return self._error(
            f"{spelled!r} is already on line {lines[first[inverse[row]]]}", "Remove one of the two."
        )

    def _error(self, cause: str, remedy: str) -> SenoneError:
        return SenoneError(f"{self.path}, line {self.line}: {cause}. {remedy}")
