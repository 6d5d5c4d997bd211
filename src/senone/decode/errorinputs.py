"""References and hypotheses, from files, corpora or memory."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from senone.corpus.layouts import as_corpus
from senone.corpus.tables import Table, read_table
from senone.corpus.text import is_tag, tokenize
from senone.corpus.utterance import Corpus, Recording, Utterance
from senone.errors import Problem, SenoneError
from senone.files import PathLike, read_text

Transcripts = PathLike | Mapping[str, str | Sequence[str]]
"""A file of ids and words, or each id's text or words."""

_SPEAKER_PREFIX = re.compile(r"([^-_]+)[-_]")
_TRN_ENDING = re.compile(r"(^|\s)\([^\s\d_-]*[\d_-]\S*\)$")
_NO_SPEAKER = "all"
_IDS_SHOWN = 3


@dataclass(frozen=True)
class Hypotheses:
    """One system's output for a reference."""

    texts: dict[str, str]
    missing: tuple[str, ...]
    """The reference's ids that have no hypothesis."""
    warnings: tuple[str, ...]
    problems: tuple[Problem, ...]
    """Hypotheses that have no reference."""


def words_of(text: str, exact: bool, ignore_tags: bool) -> list[str]:
    """The words that are compared. A hyphen is punctuation too, so it separates them."""
    if exact:
        words = text.split()
    else:
        words = [
            part
            for token in tokenize(text, None)
            for part in ([token.word] if is_tag(token.word) else token.word.split("-"))
            if part
        ]
    return [word for word in words if not is_tag(word)] if ignore_tags else words


def read_reference(reference: Transcripts | Corpus, utterance_list: PathLike | None) -> Corpus:
    if isinstance(reference, Corpus) or (
        not isinstance(reference, Mapping) and os.path.isdir(reference)  # noqa: PTH112 (never raises)
    ):
        return as_corpus(reference, utterance_list=utterance_list, need_audio=False)
    texts, table = _read(reference)
    if not texts:
        raise SenoneError(
            f"{table.path if table else 'The reference'}: is empty. "
            "Give an utterance id and its words on each line."
        )
    speakers = _speakers_beside(table.path) if table else {}
    no_audio = Recording(table.path if table else Path("reference"))
    utterances = [
        Utterance(id, speakers.get(id) or _speaker_in(id), no_audio, text, "reference")
        for id, text in texts.items()
    ]
    return as_corpus(utterances, utterance_list=utterance_list, need_audio=False)


def read_hypotheses(hypotheses: Transcripts, reference: Corpus, is_selection: bool) -> Hypotheses:
    """`is_selection` says that the reference was cut down on purpose, so others are expected."""
    texts, table = _read(hypotheses)
    name = str(table.path) if table else "The hypotheses"
    ids = dict.fromkeys(utterance.id for utterance in reference.utterances)
    missing = tuple(id for id in ids if id not in texts)
    extra = [id for id in texts if id not in ids]
    if extra and len(missing) == len(ids):
        raise SenoneError(
            f"{table.where(extra[0]) if table else name}: neither {extra[0]!r} nor any other id is "
            f"in the reference, whose ids are like {missing[0]!r}. Start each line with its id."
        )
    warnings = []
    if missing:
        shown = ", ".join(missing[:_IDS_SHOWN]) + (", ..." if missing[_IDS_SHOWN:] else "")
        warnings.append(
            f"{name}: no hypothesis for {len(missing)} of {len(ids)} utterances ({shown}). "
            "Their words count as deletions."
        )
        if table and texts and table.path.is_file() and not read_text(table.path).endswith("\n"):
            last = next(reversed(texts))
            warnings.append(f"{table.where(last)}: has no line end. Was the file cut short?")
    problems = tuple(
        Problem(
            table.where(id) if table else id,
            f"the reference has no utterance {id!r}, so it is not scored. Check the id.",
        )
        for id in ([] if is_selection else extra)
    )
    return Hypotheses(texts, missing, tuple(warnings), problems)


def _read(transcripts: Transcripts) -> tuple[dict[str, str], Table | None]:
    if isinstance(transcripts, Mapping):
        return {
            id: text if isinstance(text, str) else " ".join(text)
            for id, text in transcripts.items()
        }, None
    table = read_table(transcripts)
    if table.rows and all(_TRN_ENDING.search(row.value or id) for id, row in table.rows.items()):
        raise SenoneError(
            f"{table.where(next(iter(table.rows)))}: the id is at the end, as in sclite's trn "
            "format. Put it at the start of each line, without brackets."
        )
    if table.repeats:
        raise SenoneError(str(next(iter(table.repeats.values()))))
    return {id: row.value for id, row in table.rows.items()}, table


def _speakers_beside(path: Path) -> dict[str, str]:
    table = path.with_name("utt2spk")
    return {id: row.value for id, row in read_table(table).rows.items()} if table.is_file() else {}


def _speaker_in(id: str) -> str:
    match = _SPEAKER_PREFIX.match(id)
    return match[1] if match else _NO_SPEAKER
