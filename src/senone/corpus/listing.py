"""What the readers of all layouts share: collecting utterances and problems, and naming things."""

import re
import unicodedata
from dataclasses import dataclass, field
from operator import attrgetter

from senone.corpus.tables import Table
from senone.corpus.utterance import Corpus, Utterance
from senone.errors import NothingUsableError, Problem

# Surrogates stand for the bytes of a file name that are not valid text.
_NOT_IN_ID = re.compile(r"[\s\ud800-\udfff]+")
_NOT_IN_FILE_NAME = re.compile(r'^\.+|[/\\:*?"<>|\x00-\x1f]')


@dataclass
class Listing:
    """Collects what a reader finds, keeping only the ids that the user asked for."""

    wanted: Table | None
    channel: int | None
    need_text: bool
    need_audio: bool
    _utterances: dict[str, Utterance] = field(default_factory=dict)
    _problems: list[Problem] = field(default_factory=list)
    _rejected: set[str] = field(default_factory=set)

    def wants(self, id: str) -> bool:
        return self.wanted is None or id in self.wanted.rows

    def add(self, utterance: Utterance, if_no_text: str) -> None:
        """Take an utterance, or reject it. `if_no_text` is the remedy for a missing transcript."""
        id, text = utterance.id, utterance.text
        if id in self._utterances:
            reason = f"the id {id!r} is used twice. Give each utterance its own."
        elif self.need_text and text is None:
            reason = f"no transcript. {if_no_text}"
        # As a reference for scoring, no words is a valid answer.
        elif self.need_text and self.need_audio and not any(map(str.isalnum, text or "")):
            reason = "its transcript is empty. Write the words that are spoken, or remove it."
        else:
            if self.wants(id):
                self._utterances[id] = utterance
            return
        self.reject(id, utterance.problem(reason))

    def reject(self, id: str | None, problem: Problem) -> None:
        """Record why an input is left out. `id` is None if its utterances cannot be told."""
        if id is not None:
            self._rejected.add(id)
        if id is None or self.wants(id):
            self._problems.append(problem)

    def corpus(self, name: str) -> Corpus:
        """The result. Raises `NothingUsableError` if it has no utterance."""
        problems = list(self._problems)
        if self.wanted is not None:
            problems += [
                Problem(self.wanted.where(id), f"{id!r} is not in the corpus. Check the id.")
                for id in self.wanted.rows
                if id not in self._utterances and id not in self._rejected
            ]
        if not self._utterances:
            raise NothingUsableError(f"{name}: no usable utterances.", tuple(problems))
        utterances = sorted(self._utterances.values(), key=attrgetter("speaker", "id"))
        return Corpus(tuple(utterances), tuple(problems))


class UniqueNames:
    """Hands out each name once; later claims get `~2`, `~3` and so on."""

    def __init__(self, ignore_case: bool = False) -> None:
        self._key = str.casefold if ignore_case else str
        self._taken: set[str] = set()

    def claim(self, name: str) -> str:
        candidate, copies = name, 1
        while self._key(candidate) in self._taken:
            copies += 1
            candidate = f"{name}~{copies}"
        self._taken.add(self._key(candidate))
        return candidate


def as_id(name: str) -> str:
    """A name as one field of a line."""
    return _NOT_IN_ID.sub("_", unicodedata.normalize("NFC", name))


def as_file_name(name: str) -> str:
    """A name that is neither hidden nor a way out of its folder, on any system."""
    return _NOT_IN_FILE_NAME.sub("_", name) or "_"
