"""Reading a corpus in whichever layout it has."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from senone.corpus.folder import list_file, list_folder
from senone.corpus.kaldi_directory import is_kaldi_directory, list_kaldi_directory
from senone.corpus.listing import Listing
from senone.corpus.tables import read_table, read_transcripts
from senone.corpus.utterance import Corpus, Recording, Utterance
from senone.errors import SenoneError, UsageError
from senone.files import PathLike, unreadable

__all__ = ["CorpusLike", "as_corpus", "read_corpus", "read_transcripts"]

CorpusLike = PathLike | Corpus | Iterable[Utterance]
"""A folder or file in any layout, or utterances made in code."""


def read_corpus(
    path: PathLike,
    *,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    need_text: bool = True,
    need_audio: bool = True,
) -> Corpus:
    """List a folder of recordings, a Kaldi data directory, a LibriSpeech tree or one file.

    No audio is opened. Every input becomes an utterance or a problem; if there is no utterance,
    `SenoneError` is raised.

    Args:
        utterance_list: a file with the id of an utterance to keep at the start of each line.
        channel: counted from 0. It overrides any channel that the corpus names.
        need_text: False keeps recordings that have no transcript, as for recognition.
        need_audio: False keeps transcripts that have no audio or no words, as for scoring.
    """
    root = Path(path)
    listing = _new_listing(utterance_list, channel, need_text, need_audio)
    try:
        root.stat()
        if not root.is_dir():
            list_file(root, listing)
        elif is_kaldi_directory(root):
            list_kaldi_directory(root, listing)
        else:
            list_folder(root, listing)
    except OSError as error:
        raise unreadable(error.filename or root, error) from None
    return listing.corpus(str(root))


def as_corpus(
    corpus: CorpusLike,
    *,
    utterance_list: PathLike | None = None,
    channel: int | None = None,
    need_text: bool = True,
    need_audio: bool = True,
) -> Corpus:
    """Like `read_corpus`, but also checks, selects and sorts utterances that were made in code."""
    if isinstance(corpus, str | os.PathLike):
        return read_corpus(
            corpus,
            utterance_list=utterance_list,
            channel=channel,
            need_text=need_text,
            need_audio=need_audio,
        )
    listing = _new_listing(utterance_list, channel, need_text, need_audio)
    if isinstance(corpus, Corpus):
        for problem in corpus.problems:
            listing.reject(None, problem)
    recordings: dict[str, object] = {}
    for utterance in corpus.utterances if isinstance(corpus, Corpus) else corpus:
        if fault := _fault_in_names(utterance, recordings):
            listing.reject(utterance.id, utterance.problem(fault))
            continue
        if channel is not None and isinstance(utterance.source, Recording):
            utterance = replace(utterance, source=replace(utterance.source, channel=channel))
        listing.add(utterance, if_no_text="Set its `text`.")
    return listing.corpus("the corpus")


def _new_listing(
    utterance_list: PathLike | None, channel: int | None, need_text: bool, need_audio: bool
) -> Listing:
    if channel is not None and channel < 0:
        raise UsageError(f"The channel is {channel}. Give 0 for the first, 1 for the second.")
    wanted = None if utterance_list is None else read_table(utterance_list)
    if wanted is not None and not wanted.rows:
        raise SenoneError(f"{utterance_list}: the list is empty. Give one utterance id a line.")
    return Listing(wanted, channel, need_text, need_audio)


def _fault_in_names(utterance: Utterance, recordings: dict[str, object]) -> str | None:
    """What is wrong with an id or output. `recordings` remembers the owner of each output."""
    if not isinstance(utterance, Utterance):
        raise UsageError(
            f"The corpus holds a {type(utterance).__name__}. Give a path, or `Utterance` objects."
        )
    if utterance.id.split() != [utterance.id]:
        return f"the id {utterance.id!r} is empty or has whitespace. Give a single word."
    output = PureWindowsPath(utterance.output)  # It knows both kinds of separator, and drives.
    if output.anchor or not output.parts or ".." in output.parts:
        return f"its output {utterance.output!r} is not a path inside a folder. Use its id."
    source = utterance.source
    recording = source.path if isinstance(source, Recording) else source
    if recordings.setdefault(utterance.output, recording) != recording:
        return f"another recording has the output {utterance.output!r}. Give each its own."
    return None
