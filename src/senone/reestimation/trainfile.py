"""Transcripts that are kept apart from the audio: Kaldi `text` or HTK MLF, of words or models."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np

from senone.arrays import offsets_of
from senone.corpus.htk_text import htk_strings
from senone.corpus.tables import read_table
from senone.corpus.text import Token, tokenize
from senone.corpus.utterance import Corpus, Utterance
from senone.errors import NothingUsableError, Problem, SenoneError, UsageError
from senone.files import PathLike, read_text
from senone.hmm.graph import Pronunciations
from senone.hmm.listed import parse_model_name
from senone.model.acoustic import AcousticModel
from senone.model.transcripts import Transcripts
from senone.model.vocabulary import Vocabulary

_MLF_HEADER = "#!MLF!#"
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_POSITION_MARK = re.compile(r"(.+)_([BIES])")

UnitWords = list[tuple[int, ...]]
"""An utterance's units, in words."""


class _Entry(NamedTuple):
    line: int
    labels: list[str]
    words: dict[int, str]
    """An MLF's second level of labels, by the label at which each begins"""


def with_trainfile(
    corpus: Corpus, path: PathLike, model: AcousticModel, labels: str | None, list_spare: bool
) -> tuple[Corpus, dict[str, UnitWords] | None]:
    """The corpus with the file's transcripts and, if those name models, each id's units.

    With `list_spare`, an entry that belongs to no utterance is a problem too.
    """
    if labels not in (None, "words", "models"):
        raise UsageError(f"Options: `labels` must be 'words' or 'models', not {labels!r}.")
    entries = _read(path)
    as_models = _names_models(entries, model) if labels is None else labels == "models"
    utterances, problems, named, used = [], list(corpus.problems), {}, set()
    for utterance in corpus.utterances:
        name = next((name for name in _names_of(utterance) if name in entries), None)
        used.add(name)
        try:
            if name is None or not entries[name].labels:
                raise SenoneError(f"no transcript in {path}. Add one for {utterance.id!r}.")
            entry = entries[name]
            if as_models:
                named[utterance.id] = _unit_words(entry, model, f"{path}, line {entry.line}")
        except SenoneError as error:
            problems.append(utterance.problem(error))
            continue
        words = entry.words.values() or entry.labels
        spoken = (word for word in words if word.lower() != model.silence or word in model.lexicon)
        utterances.append(replace(utterance, text=" ".join(spoken)))
    problems += [
        Problem(f"{path}, line {entry.line}", f"{name!r} is not in the corpus. Check the id.")
        for name, entry in entries.items()
        if list_spare and name not in used
    ]
    if not utterances:
        raise NothingUsableError(f"{path}: fits no utterance of the corpus.", tuple(problems))
    return Corpus(tuple(utterances), tuple(problems)), named if as_models else None


def model_transcripts(model: AcousticModel, rows: Sequence[UnitWords]) -> Transcripts:
    """Transcripts that pass exactly these units, with no silence but what they name."""
    index = model.hmms.index
    numbers: dict[tuple[int, ...], int] = {}
    words = [numbers.setdefault(word, len(numbers)) for row in rows for word in row]
    spelled = [*numbers, (index[model.silence],), (index[model.noise],)]
    count = len(spelled)
    table = Pronunciations(
        np.arange(count + 1),
        offsets_of(list(map(len, spelled))),
        np.concatenate(spelled),
        np.zeros(count),
    )
    names = ["_".join(model.hmms.units[unit].name for unit in word) for word in spelled]
    tokens = [[Token(names[numbers[word]], names[numbers[word]]) for word in row] for row in rows]
    return Transcripts(
        tokens,
        offsets_of(list(map(len, rows))),
        np.array(words, np.int64),
        Vocabulary(table, np.full(count, -1), np.zeros(count)),
        Counter(),
        pauses=False,
    )


def _names_of(utterance: Utterance) -> tuple[str, ...]:
    """What a file may call it, most exact first."""
    return utterance.id, utterance.output, PureWindowsPath(utterance.output).name


def _read(path: PathLike) -> dict[str, _Entry]:
    text = read_text(path)
    if text.lstrip().startswith(_MLF_HEADER):
        return _read_mlf(path, text)
    table = read_table(path)
    if table.repeats:
        raise SenoneError(str(next(iter(table.repeats.values()))))
    return {id: _Entry(row.line, row.value.split(), {}) for id, row in table.rows.items()}


def _read_mlf(path: PathLike, text: str) -> dict[str, _Entry]:
    """By the pattern's path, and by its last part where that is unique. Times are ignored."""
    found: dict[tuple[str, ...], _Entry] = {}
    entry, alternative = None, False
    for line, content in enumerate(text.split("\n"), 1):
        content = content.lstrip("\ufeff").strip()
        if not content or content == _MLF_HEADER:
            continue
        if entry is None:
            fields = htk_strings(content)
            pattern = PureWindowsPath(unicodedata.normalize("NFC", fields[0]))
            parts = (*(p for p in pattern.parent.parts if p != "*"), pattern.stem)
            if len(fields) > 1 or not pattern.suffix or parts in found:
                cause = (
                    "a second entry of this name" if parts in found else "not a label file's name"
                )
                raise SenoneError(
                    f'{path}, line {line}: {cause}. Begin one entry for each with "*/ID.lab", '
                    "and end it with a line that holds only a full stop."
                )
            entry, alternative = found.setdefault(parts, _Entry(line, [], {})), False
        elif content == ".":
            entry = None
        elif content == "///":
            alternative = True
        elif not alternative:
            label, word = _label_and_word(content)
            if word is not None:
                entry.words[len(entry.labels)] = word
            entry.labels.append(label)
    if entry is not None:
        raise SenoneError(
            f"{path}, line {entry.line}: this entry has no closing full stop. "
            "Check that the file is complete."
        )
    stems = Counter(parts[-1] for parts in found)
    return {p[-1] if stems[p[-1]] == 1 else "/".join(p): entry for p, entry in found.items()}


@lru_cache(4096)
def _label_and_word(line: str) -> tuple[str, str | None]:
    fields, times = htk_strings(line), 0
    while times < min(2, len(fields) - 1) and _NUMBER.fullmatch(fields[times]):
        times += 1
    label, *rest = fields[times:]
    if rest and _NUMBER.fullmatch(line.split()[times + 1]):
        del rest[0]  # its score
    return label, rest[0] if rest else None


def _names_models(entries: dict[str, _Entry], model: AcousticModel) -> bool:
    """Whether more of the distinct labels are models than are words. Silence counts as neither."""
    labels = {label for entry in entries.values() for label in entry.labels}
    labels = {label for label in labels if label.lower() != model.silence}
    known = model.lexicon.index
    words = sum(any(t.word in known for t in tokenize(label, known)) for label in labels)
    return sum(_unit_of(label, model) is not None for label in labels) > words


def _unit_of(label: str, model: AcousticModel) -> tuple[int, bool] | None:
    """The unit that a model's name stands for, and whether the name says that a word begins."""
    hmms = model.hmms
    if label in hmms.index or label.lower() in (model.silence, model.noise):
        return hmms.index.get(label, hmms.index.get(label.lower(), 0)), False
    if (marked := _POSITION_MARK.fullmatch(label)) and (found := _unit_of(marked[1], model)):
        return found[0], marked[2] in "BS"
    try:
        left, unit, _ = parse_model_name(label, hmms.index)
    except SenoneError:
        return None
    return unit, not (hmms.tying.cross_word or isinstance(left, int))


def _unit_words(entry: _Entry, model: AcousticModel, where: str) -> UnitWords:
    """Words begin where the labels say so, and around silence, noise and short pauses."""
    hmms = model.hmms
    fillers = hmms.index[model.silence], hmms.index[model.noise]
    words: list[list[int]] = []
    ended = True
    for place, label in enumerate(entry.labels):
        if (found := _unit_of(label, model)) is None:
            raise SenoneError(
                f"{where}: the model has no unit for {label!r}. Correct it (`senone info` lists "
                "the units), or give --labels words."
            )
        unit, begins = found
        if ended or begins or unit in fillers or place in entry.words:
            words.append([])
        words[-1].append(unit)
        ended = unit in fillers or hmms.units[unit].transparent
    return list(map(tuple, words))
