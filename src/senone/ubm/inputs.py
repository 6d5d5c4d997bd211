"""Listing the recordings in whatever a user gives: corpora, archives, HDF5 files or arrays."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from senone.arrays import Array
from senone.corpus.kaldi_directory import is_kaldi_directory
from senone.corpus.layouts import as_corpus, read_corpus
from senone.corpus.listing import as_id
from senone.corpus.tables import read_table, read_transcripts
from senone.corpus.utterance import (
    FEATURE_SUFFIXES,
    Corpus,
    FeatureArray,
    Source,
    StoredFeatures,
    Utterance,
)
from senone.errors import NothingUsableError, Problem, SenoneError
from senone.features.kaldi_files import list_kaldi_archive
from senone.features.sidekit_files import HDF5_SUFFIXES, list_shows
from senone.files import PathLike

Input = PathLike | Array | Corpus | Utterance
Inputs = Input | Iterable[Input]
"""An array is one recording's [frames, dimensions] features."""

_COLLECTIONS = (".ark", *HDF5_SUFFIXES)


def list_inputs(
    inputs: Inputs,
    *,
    utterance_list: PathLike | None = None,
    speakers: PathLike | None = None,
    channel: int | None = None,
) -> Corpus:
    """`speakers` is a file of `recording speaker` lines, which overrides what the inputs say."""
    alone = isinstance(inputs, str | os.PathLike | np.ndarray | Corpus | Utterance)
    items: list[Input] = [inputs] if alone else list(inputs)  # type: ignore[list-item, arg-type]
    found = [entry for number, item in enumerate(items) for entry in _entries(item, number)]
    speaker_of = {} if speakers is None else read_transcripts(speakers)
    utterances, problems = [], [entry for entry in found if isinstance(entry, Problem)]
    for number, entry in enumerate(found):
        if isinstance(entry, Utterance):
            speaker = as_id(speaker_of.get(entry.id) or entry.speaker)
            utterances.append(replace(entry, speaker=speaker, output=str(number)))
    corpus = as_corpus(
        Corpus(tuple(utterances), tuple(problems)),
        utterance_list=utterance_list,
        channel=channel,
        need_text=False,
    )
    if speakers is None:
        return corpus
    unnamed = [u for u in corpus.utterances if not speaker_of.get(u.id)]
    if unnamed:
        raise SenoneError(
            f"{speakers}: names no speaker for {len(unnamed)} recording(s), such as "
            f"{unnamed[0].id!r}. Add their lines, or pick the recordings with a list."
        )
    return corpus


def _entries(item: Input, number: int) -> Iterator[Utterance | Problem]:
    if isinstance(item, Corpus):
        yield from item.utterances
        yield from item.problems
    elif isinstance(item, Utterance):
        yield item
    elif not isinstance(item, str | os.PathLike):
        yield _utterance(f"array{number:06d}", FeatureArray(np.asarray(item)))
    elif (path := Path(item)).suffix.lower() == ".scp":
        yield from _script(path)
    elif collections := _collections(path):
        for file in collections:
            yield from _collection(file)
    else:
        try:
            yield from _entries(read_corpus(path, need_text=False), number)
        except NothingUsableError as error:
            yield from error.problems


def _collections(path: Path) -> list[Path]:
    """The archives and HDF5 files that a path stands for."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _COLLECTIONS else []
    if is_kaldi_directory(path):
        return []
    files = (file for file in path.rglob("[!.]*") if file.suffix.lower() in _COLLECTIONS)
    return sorted(files)


def _collection(path: Path) -> Iterator[Utterance | Problem]:
    try:
        if path.suffix.lower() == ".ark":
            entries, damage = list_kaldi_archive(path)
            yield from (_utterance(key, StoredFeatures(path, "kaldi", at)) for key, at in entries)
            if damage or not entries:
                yield damage or Problem(str(path), "the archive is empty. Make it again.")
        else:
            for show in list_shows(path):
                yield _utterance(show.show, show, speaker=show.show.rpartition("/")[0])
    except SenoneError as error:
        yield Problem(str(path), str(error).removeprefix(f"{path}: "))


def _script(path: Path) -> Iterator[Utterance | Problem]:
    table = read_table(path)
    yield from table.repeats.values()
    for id, row in table.rows.items():
        name, _, offset = row.value.rpartition(":")
        if not offset.isdecimal():
            name, offset = row.value, "0"
        if not name or name.endswith(("|", "]")):
            reason = "not a file. Commands and ranges are never run: use `copy-feats` first."
            yield Problem(table.where(id), reason)
        elif id not in table.repeats:
            file = Path(name) if os.path.lexists(name) else path.parent / name
            kind = FEATURE_SUFFIXES.get(file.suffix.lower(), "kaldi")
            yield _utterance(id, StoredFeatures(file, kind, int(offset)))


def _utterance(name: str, source: Source, speaker: str = "") -> Utterance:
    return Utterance(as_id(name), as_id(speaker or name), source, None, "")
