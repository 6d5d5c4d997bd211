"""Kaldi data directories. Commands in their tables are reported, never run."""

import math
import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from senone.corpus.listing import Listing, UniqueNames, as_file_name, as_id
from senone.corpus.tables import Table, one_line, read_table
from senone.corpus.utterance import FEATURE_SUFFIXES, Recording, Source, StoredFeatures, Utterance
from senone.errors import Problem, SenoneError

_ARCHIVE_ENTRY = re.compile(r"(.+):(\d+)")
_SIDES = {"A": 0, "1": 0, "B": 1, "2": 1}
_PARENTS_SEARCHED = 3
"""Relative paths start at the recipe's folder, usually two levels above `data/train`."""


class _UnusableError(Exception):
    """Leaves one utterance out."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def _unusable(table: Table, id: str, reason: str) -> _UnusableError:
    return _UnusableError(Problem(f"{table.where(id)} ({id})", reason))


def is_kaldi_directory(path: Path) -> bool:
    """Whether it has a table of audio or features, or nothing but those of a scoring reference."""
    if (path / "wav.scp").is_file() or (path / "feats.scp").is_file():
        return True
    return (path / "text").is_file() and (
        (path / "utt2spk").is_file() or all(child.name == "text" for child in path.iterdir())
    )


def list_kaldi_directory(root: Path, listing: Listing) -> None:
    """Add the utterances of the data directory `root`."""
    data = _DataDirectory(root, listing.channel)
    if listing.need_text and not data.text.path.is_file():
        raise SenoneError(
            f"{root}: has no file named `text`. Add one, with an id and its words on each line."
        )
    if listing.need_audio and not data.index.rows:
        raise SenoneError(
            f"{root}: {data.index.path.name} is missing or empty, so there is no audio. "
            "Give wav.scp (an id and a file on each line) or feats.scp."
        )
    outputs: dict[str, str] = {}
    file_names = UniqueNames(ignore_case=True)
    for id in data.index.rows | data.text.rows:
        try:
            recording, source = data.source(id, listing.need_audio)
            if recording not in outputs:
                outputs[recording] = file_names.claim(as_file_name(recording))
            speaker = as_id(_value(data.speakers, id) or id)
            text = None if id in data.text.repeats and not listing.need_text else data.words(id)
        except _UnusableError as error:
            listing.reject(id, error.problem)
            continue
        utterance = Utterance(id, speaker, source, text, outputs[recording])
        listing.add(utterance, f"Add a line for {id!r} to {data.text.path}.")
    if listing.need_audio and data.index is data.segments:
        used = {row.value.split()[0] for row in data.segments.rows.values() if row.value}
        for id in data.audio.rows:
            if id not in used:
                reason = "this recording has no line in `segments`. Add one, or remove this line."
                listing.reject(id, _unusable(data.audio, id, reason).problem)


class _DataDirectory:
    """The tables of one directory; a missing file is an empty table."""

    def __init__(self, root: Path, channel: int | None) -> None:
        def table(name: str) -> Table:
            path = root / name
            return read_table(path) if os.path.lexists(path) else Table(path, {}, {})

        self._channel = channel
        self._bases = [Path(), root, *root.absolute().parents[:_PARENTS_SEARCHED]]
        self.text, self.speakers = table("text"), table("utt2spk")
        self.audio, self.segments = table("wav.scp"), table("segments")
        self._sides = table("reco2file_and_channel")
        self._paths_of_call: dict[str, set[str]] = defaultdict(set)
        for id, row in self._sides.rows.items():
            if row.value and id in self.audio.rows:
                self._paths_of_call[row.value.split()[0]].add(self.audio.rows[id].value)
        self._recordings: dict[str, Recording] = {}
        self._use_features = (root / "feats.scp").is_file() and not any(
            _exists(self._locate(row.value)) for row in self.audio.rows.values()
        )
        if self._use_features:
            self.index = table("feats.scp")
        else:
            self.index = self.segments if self.segments.rows else self.audio

    def words(self, id: str) -> str | None:
        text = _value(self.text, id)
        return text and one_line(text)

    def source(self, id: str, need_audio: bool) -> tuple[str, Source]:
        """An utterance's recording id, and where its audio or features are."""
        try:
            if id not in self.index.rows:
                reason = f"a transcript with no audio. Add it to {self.index.path}, or remove it."
                raise _unusable(self.text, id, reason)
            if self._use_features:
                return id, self._features(id)
            if self.index is self.segments:
                return self._segment(id)
            return id, self._recording(id)
        except _UnusableError:
            if need_audio:
                raise
            return id, Recording(self.text.path.with_name(as_file_name(id) + ".wav"))

    def _segment(self, id: str) -> tuple[str, Recording]:
        fields = (_value(self.segments, id) or "").split()
        try:
            name, start, end = fields[0], float(fields[1]), float(fields[2])
            channel = int(" ".join(fields[3:])) if fields[3:] else None
        except (IndexError, ValueError):
            reason = "not a segment. Write `utterance recording start end`, with times like 1.25."
            raise _unusable(self.segments, id, reason) from None
        to_the_end = end == -1
        if not (0 <= start < math.inf and (to_the_end or start < end < math.inf)):
            reason = f"runs from {fields[1]} to {fields[2]} s. Give 0 <= start < end."
            raise _unusable(self.segments, id, reason)
        name = as_id(name)
        if name not in self.audio.rows:
            reason = f"its recording {name!r} is not in wav.scp. Add it, or remove this line."
            raise _unusable(self.segments, id, reason)
        whole = self._recording(name)
        if channel is None or self._channel is not None:
            channel = whole.channel
        return name, replace(whole, channel=channel, start=start, end=None if to_the_end else end)

    def _recording(self, id: str) -> Recording:
        if id not in self._recordings:
            location = self._location(self.audio, id, "audio to a WAV or FLAC file")
            if _ARCHIVE_ENTRY.fullmatch(location):
                reason = "audio inside an archive cannot be read. Extract it with `wav-copy`."
                raise _unusable(self.audio, id, reason)
            path = self._locate(location)
            channel = self._side(id, path) if self._channel is None else self._channel
            self._recordings[id] = Recording(path, channel)
        return self._recordings[id]

    def _side(self, id: str, path: Path) -> int | None:
        """The channel that `reco2file_and_channel` gives a recording."""
        value = _value(self._sides, id)
        if value is None:
            return None
        fields = value.split()
        if len(fields) != 2 or fields[1].upper() not in _SIDES:
            raise _unusable(self._sides, id, "not a channel. Write `recording file A` or `... B`.")
        call, side = fields
        # The table still says B after each side of a call has been put in a file of its own.
        is_split = len(self._paths_of_call[call]) > 1 or path.stem == id != call
        return None if is_split else _SIDES[side.upper()]

    def _features(self, id: str) -> StoredFeatures:
        location = self._location(self.index, id, "features to an archive with `copy-feats`")
        if location.endswith("]"):
            reason = "a range of a matrix cannot be read. Write it out with `copy-feats`."
            raise _unusable(self.index, id, reason)
        if entry := _ARCHIVE_ENTRY.fullmatch(location):
            return StoredFeatures(self._locate(entry[1]), "kaldi", int(entry[2]))
        path = self._locate(location)
        return StoredFeatures(path, FEATURE_SUFFIXES.get(path.suffix.lower(), "kaldi"))

    def _location(self, table: Table, id: str, what_to_write: str) -> str:
        location = _value(table, id)
        if not location or location == "-":
            raise _unusable(table, id, "names no file. Put a path after the id.")
        if location.endswith("|") or location.startswith("|"):
            raise _unusable(
                table,
                id,
                "this is a command, and commands in data files are never run. "
                f"Write the {what_to_write} yourself, and put its path here.",
            )
        return location

    def _locate(self, location: str) -> Path:
        """Kaldi's paths are relative to the working folder; failing that, look near the data."""
        path = Path(location)
        if path.is_absolute():
            return path
        return next(filter(_exists, (base / path for base in self._bases)), path)


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (`Path.is_file` raises on an over-long name)


def _value(table: Table, id: str) -> str | None:
    if id in table.repeats:
        raise _UnusableError(table.repeats[id])
    return table.rows[id].value if id in table.rows else None
