"""Opening audio files with libsndfile, and catching the damage that it lets through."""

import io
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from senone.arrays import F32
from senone.errors import SenoneError
from senone.files import unreadable

if TYPE_CHECKING:
    from soundfile import SoundFile

CONVERT = "Convert it to WAV or FLAC, for example with ffmpeg."

_HEADER_BYTES = 4096
_LEAD_IN = 2
"""Seconds decoded before a span: after a seek, MP3 gives silence until its bit reservoir fills."""
_UNKNOWN_LENGTH = 2**62
_UNDECODABLE = "it cannot be decoded to the end"
# Lines of libsndfile's log.
_SHORT_CHUNK = re.compile(r"(?:data|SSND) : (?P<promised>\d+) \(should be (?P<held>\d+)\)")
_SHORT_RF64 = re.compile(r"frame count (?P<held>\d+) does not match .* of (?P<promised>\d+)")
_SPHERE_COUNT = re.compile(rb"sample_count -i (\d+)")


@dataclass(frozen=True)
class AudioInfo:
    """The shape of a whole recording."""

    rate: int
    channels: int
    frames: int
    """Samples in each channel."""

    @property
    def duration(self) -> float:
        """Seconds."""
        return self.frames / self.rate


class AudioFile:
    """An open file that holds samples, and as many as its header promises. Use in `with`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = file = _open(path)
        try:
            self.info = AudioInfo(file.samplerate, file.channels, _true_length(path, file))
        except SenoneError:
            file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def read(self, first: int, stop: int) -> F32:
        """Samples `first` to `stop` as [n, channels] within ±1. Call it once."""
        import soundfile

        file = self._file
        lead_in = _LEAD_IN * file.samplerate if first and file.format in ("MP3", "OGG") else 0
        start = max(first - lead_in, 0) if file.seekable() else 0
        try:
            if start:
                file.seek(start)
            frames = file.read(stop - start, dtype="float32", always_2d=True)[first - start :]
        except (soundfile.SoundFileError, MemoryError):
            raise _truncated(self._path, _UNDECODABLE) from None
        if len(frames) < stop - first:
            raise _truncated(self._path, _UNDECODABLE)
        return frames


def _open(path: Path) -> "SoundFile":
    import soundfile

    try:
        # As bytes, a name that is not valid in the locale's encoding still opens.
        file = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        if file.frames:
            return file
        file.close()
        return soundfile.SoundFile(_with_open_length(path))
    except (soundfile.SoundFileError, TypeError, ValueError):
        raise _why_unopenable(path) from None


def _true_length(path: Path, file: "SoundFile") -> int:
    """libsndfile takes a file that is cut short for a shorter recording, and at most logs it."""
    frames, container = file.frames, file.format
    if frames >= _UNKNOWN_LENGTH:
        raise _length_unknown(path)
    if container == "NIST":
        count = _SPHERE_COUNT.search(_read(path, _HEADER_BYTES))
        if count and int(count[1]) > frames:
            raise _truncated(path, f"it holds {frames} of its {int(count[1])} samples")
    elif container == "MP3":
        if not _mp3_states_length(path):
            frames = _count_mp3_samples(path, path.stat().st_mtime_ns)
    elif container == "OGG":
        if "Junk after the last page" in file.extra_info and _ends_inside_ogg_page(path):
            raise _truncated(path, "it stops in the middle of a page")
    elif short := (_SHORT_RF64 if container == "RF64" else _SHORT_CHUNK).search(file.extra_info):
        promised, held = int(short["promised"]), int(short["held"])
        if promised > held + 1 and not _is_placeholder(promised):  # The pad byte may be missing.
            share = 100 * held // promised
            raise _truncated(path, f"it holds {share}% of the audio that its header promises")
    if frames == 0:
        raise SenoneError(f"{path}: holds no samples. Record or copy it again, or remove it.")
    return frames


def _ends_inside_ogg_page(path: Path) -> bool:
    """Tells a cut file from a whole one with a tag appended."""
    content = _read(path)
    page = content[content.rfind(b"OggS") :]
    # The 27-byte header ends with the count of the segment sizes that follow it.
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _mp3_states_length(path: Path) -> bool:
    """Whether its first frame, after any ID3 tag, is the optional one that counts the others."""
    header = _read(path, 10)
    tag_size = sum(byte << 7 * i for i, byte in enumerate(reversed(header[6:])))
    start = 10 + tag_size if header.startswith(b"ID3") else 0
    first_frame = _read(path, start + _HEADER_BYTES)[start:].lstrip(b"\0")[:64]
    return b"Xing" in first_frame or b"Info" in first_frame


@lru_cache(256)
def _count_mp3_samples(path: Path, version: int) -> int:
    """Decode it all, as libsndfile only guesses from the first frame and stops at its guess."""
    import soundfile

    content = io.BytesIO(_read(path))
    frames = 0
    try:
        with soundfile.SoundFile(content) as file:
            while block := len(file.read(1 << 20, dtype="int16")):
                frames += block
            stopped_at_guess = frames == file.frames
    except soundfile.SoundFileError:
        raise _truncated(path, _UNDECODABLE) from None
    if stopped_at_guess and len(content.read()) > _HEADER_BYTES:
        raise _length_unknown(path)
    return frames


def _is_placeholder(size: int) -> bool:
    """Programs that write to a pipe cannot know the size, and put in about 2 or 4 GiB."""
    return any(abs(size - limit) <= 0x10000 for limit in (2**31, 2**32))


def _with_open_length(path: Path) -> io.BytesIO:
    """The file, with a WAV's data size of 0 changed to a placeholder that libsndfile knows."""
    content = _read(path)
    # If the outer size is right, the header is finished and the recording really is empty.
    if content[:4] == b"RIFF" and int.from_bytes(content[4:8], "little") != len(content) - 8:
        content = content.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
    return io.BytesIO(content)


def _why_unopenable(path: Path) -> SenoneError:
    header = _read(path, _HEADER_BYTES)
    if not header:
        return SenoneError(f"{path}: the file is empty. Record or copy it again, or remove it.")
    if header.startswith(b"NIST_1A") and b"shorten" in header:
        return SenoneError(
            f"{path}: SPHERE compressed with shorten, which cannot be read. "
            "Convert it first, with `sph2pipe -f wav` or ffmpeg."
        )
    if header.startswith((b"RIFF", b"fLaC", b"OggS", b"NIST_1A", b"FORM")):
        return SenoneError(
            f"{path}: truncated, damaged or in an encoding that cannot be read. "
            f"Copy it again. If it plays elsewhere: {CONVERT}"
        )
    return SenoneError(
        f"{path}: not audio in a known format (WAV, FLAC, OGG, Opus, MP3, AIFF, SPHERE). {CONVERT}"
    )


def _length_unknown(path: Path) -> SenoneError:
    return SenoneError(
        f"{path}: does not record its length, so it is truncated or was written to a pipe. "
        + CONVERT
    )


def _truncated(path: Path, evidence: str) -> SenoneError:
    return SenoneError(f"{path}: truncated or damaged: {evidence}. Copy or export it again.")


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from None
