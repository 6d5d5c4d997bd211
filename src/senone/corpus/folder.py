"""Folders of recordings with transcripts beside them. LibriSpeech is one such layout."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from senone.corpus.audio_file import CONVERT
from senone.corpus.listing import Listing, UniqueNames, as_id
from senone.corpus.tables import Table, one_line, read_table
from senone.corpus.textgrid import Turn, read_turns
from senone.corpus.utterance import FEATURE_SUFFIXES, Recording, StoredFeatures, Utterance
from senone.errors import Problem, SenoneError
from senone.files import read_text, unreadable

# Where one stem has several files, the earlier suffix wins.
_AUDIO = (".wav", ".flac", ".sph", ".nist", ".aiff", ".aif", ".ogg", ".oga", ".opus", ".mp3")
_FOREIGN_AUDIO = (".m4a", ".aac", ".wma", ".amr", ".mp4", ".webm", ".shn", ".wv1", ".wv2")
_MEDIA = (*_AUDIO, *FEATURE_SUFFIXES, *_FOREIGN_AUDIO)
_TRANSCRIPTS = (".lab", ".txt", ".textgrid")
_SUFFIXES = frozenset(_MEDIA + _TRANSCRIPTS)
_LIBRISPEECH_CHAPTER = ".trans.txt"
_NOTES = re.compile(r"readme|licen[cs]e|copying|notes|lexicon|dict(ionary)?", re.IGNORECASE)
_IF_NO_TEXT = "Put a .lab, .txt or .TextGrid file of the same name beside it."


@dataclass
class _Item:
    """The files in one folder that share a stem."""

    directory: Path
    folders: tuple[str, ...]
    """From the root of the corpus down to `directory`."""
    stem: str
    names: dict[str, str] = field(default_factory=dict)
    """File names by lower-case suffix."""
    chapter: Table | None = None
    """The LibriSpeech chapter file that has its transcript."""

    def first(self, suffixes: tuple[str, ...]) -> str | None:
        return next(filter(self.names.__contains__, suffixes), None)

    def path(self, suffix: str) -> Path:
        return self.directory / self.names.get(suffix, self.stem + suffix)


def list_folder(root: Path, listing: Listing) -> None:
    """Add everything under `root`."""
    items = _without_notes(list(_walk(root, (), frozenset(), listing)))
    if not items:
        listing.reject(None, _not_a_corpus(root))
    _list_items(items, listing)


def list_file(path: Path, listing: Listing) -> None:
    """Add one recording, given its audio, features or transcript."""
    stem, suffix = _stem_and_suffix(path.name)
    if suffix not in _SUFFIXES:
        raise SenoneError(str(_not_a_corpus(path)))
    rivals = _MEDIA if suffix in _MEDIA else _TRANSCRIPTS
    names = [path.name]
    for name in sorted(os.listdir(path.parent)):  # noqa: PTH208 (no Path for each neighbour)
        other_stem, other_suffix = _stem_and_suffix(name)
        if (other_stem == stem and other_suffix not in rivals) or _is_chapter(name):
            names.append(name)
    items = _group(path.parent, (), names, listing)
    _list_items([item for item in items if path.name in item.names.values()], listing)


def _not_a_corpus(path: Path) -> Problem:
    return Problem(
        str(path),
        f"no recordings found. Give an audio file ({', '.join(_AUDIO)}), a folder of them with "
        "their transcripts, or a Kaldi data directory.",
    )


def _walk(
    directory: Path, folders: tuple[str, ...], ancestors: frozenset[Path], listing: Listing
) -> Iterator[_Item]:
    """Follows links to folders, but not in a circle."""
    real = directory.resolve()
    if real in ancestors:
        return
    try:
        with os.scandir(directory) as scan:
            entries = sorted((entry.name, entry.is_dir()) for entry in scan if entry.name[0] != ".")
    except OSError as error:
        listing.reject(None, _as_problem(directory, unreadable(directory, error)))
        return
    yield from _group(directory, folders, [name for name, is_dir in entries if not is_dir], listing)
    for name, is_dir in entries:
        if is_dir:
            yield from _walk(directory / name, (*folders, name), ancestors | {real}, listing)


def _group(
    directory: Path, folders: tuple[str, ...], names: list[str], listing: Listing
) -> list[_Item]:
    items: dict[str, _Item] = {}

    def item_for(stem: str) -> _Item:
        if stem not in items:
            items[stem] = _Item(directory, folders, stem)
        return items[stem]

    for name in names:
        stem, suffix = _stem_and_suffix(name)
        if _is_chapter(name):
            try:
                chapter = read_table(directory / name)
            except SenoneError as error:
                listing.reject(None, _as_problem(directory / name, error))
                continue
            for id in chapter.rows:
                item_for(id).chapter = chapter
        elif suffix in _SUFFIXES:
            kept = item_for(stem).names.setdefault(suffix, name)
            if kept != name:
                listing.reject(as_id(stem), _same_name(directory / name, kept))
    return list(items.values())


def _stem_and_suffix(name: str) -> tuple[str, str]:
    """macOS decomposes the accents in names, and not every program does."""
    stem, dot, extension = unicodedata.normalize("NFC", name).rpartition(".")
    return stem, dot + extension.lower()


def _is_chapter(name: str) -> bool:
    return name.endswith(_LIBRISPEECH_CHAPTER) and name[0] != "."


def _same_name(path: Path, kept: str) -> Problem:
    return Problem(str(path), f"{kept} has the same name and is used instead. Rename or remove it.")


def _without_notes(items: list[_Item]) -> list[_Item]:
    """Leave out lone .txt files that describe the corpus instead of transcribing speech."""

    def is_lone_text(item: _Item) -> bool:
        return item.names.keys() == {".txt"} and item.chapter is None

    top = [item for item in items if not item.folders]
    top_is_notes = len(top) < len(items) and all(map(is_lone_text, top))
    return [
        item
        for item in items
        if not is_lone_text(item)
        or not (_NOTES.fullmatch(item.stem) or (top_is_notes and not item.folders))
    ]


def _list_items(items: list[_Item], listing: Listing) -> None:
    stems = [as_id(item.stem) for item in items]
    uses = Counter(stems)
    ids = UniqueNames()
    # Unique stems claim first, so that no made-up id can displace one.
    plain = {stem: ids.claim(stem) for stem in stems if uses[stem] == 1}
    for item, stem in zip(items, stems, strict=True):
        id = plain.get(stem) or ids.claim(as_id("-".join((*item.folders, stem))))
        _list_item(item, id, ids, listing)


def _list_item(item: _Item, id: str, ids: UniqueNames, listing: Listing) -> None:
    transcript = item.first(_TRANSCRIPTS)
    # The ids of a TextGrid's utterances are unknown until it is read.
    if transcript != ".textgrid" and not listing.wants(id):
        return
    media = item.first(_MEDIA)
    if listing.need_audio and not _check_media(item, id, listing):
        return
    if item.chapter and item.stem in item.chapter.repeats and listing.need_text:
        listing.reject(id, item.chapter.repeats[item.stem])
        return
    try:
        turns = _turns(item, transcript)
    except SenoneError as error:
        if listing.need_text or transcript == ".textgrid":
            known_id = None if transcript == ".textgrid" else id
            listing.reject(known_id, _as_problem(item.path(transcript or ""), error))
            return
        turns = [Turn(None)]

    path = item.path(media or _AUDIO[0])
    speaker = id.partition("-")[0] if item.chapter else as_id("/".join(item.folders)) or id
    output = "/".join((*item.folders, path.stem))
    for number, turn in enumerate(turns, 1):
        source: Recording | StoredFeatures
        if media not in FEATURE_SUFFIXES:
            source = Recording(path, listing.channel, turn.start, turn.end)
        elif len(turns) == 1 or not listing.need_audio:
            source = StoredFeatures(path, FEATURE_SUFFIXES[media])
        else:
            reason = "a feature file cannot be cut into a TextGrid's intervals. Give the audio."
            listing.reject(None, Problem(str(path), reason))
            return
        turn_id = id if len(turns) == 1 else ids.claim(f"{id}-{number:04d}")
        turn_speaker = as_id(turn.speaker) if turn.speaker else speaker
        listing.add(Utterance(turn_id, turn_speaker, source, turn.text, output), _IF_NO_TEXT)


def _check_media(item: _Item, id: str, listing: Listing) -> bool:
    """Report audio that is missing, unreadable or doubled. False if there is nothing to use."""
    media = item.first(_MEDIA)
    if media is None:
        where = (
            item.chapter.where(item.stem)
            if item.chapter
            else str(item.path(item.first(_TRANSCRIPTS) or ""))
        )
        reason = f"a transcript with no audio. Add {item.stem}.wav (or .flac...), or remove it."
        listing.reject(id, Problem(where, reason))
        return False
    if media in _FOREIGN_AUDIO:
        listing.reject(id, Problem(str(item.path(media)), f"this format cannot be read. {CONVERT}"))
        return False
    for suffix in item.names:
        if suffix != media and suffix in (_AUDIO if media in _AUDIO else FEATURE_SUFFIXES):
            listing.reject(id, _same_name(item.path(suffix), item.names[media]))
    return True


def _turns(item: _Item, transcript: str | None) -> list[Turn]:
    if transcript == ".textgrid":
        return read_turns(item.path(transcript)) or [Turn("")]
    if transcript:
        return [Turn(one_line(read_text(item.path(transcript))))]
    return [Turn(one_line(item.chapter.rows[item.stem].value) if item.chapter else None)]


def _as_problem(path: Path, error: SenoneError) -> Problem:
    """Split a message that starts `PATH: ` or `PATH, line N: `."""
    place, _, reason = str(error).removeprefix(str(path)).partition(": ")
    return Problem(f"{path}{place}", reason)
