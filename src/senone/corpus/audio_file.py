"""Opening audio files with libsndfile, and catching the damage that it lets through."""

import io
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from senone.arrays import F32
from senone.errors import SenoneError
from senone.files import unreadable

if TYPE_CHECKING:
    from soundfile import SoundFile

CONVERT = "Convert it to WAV or FLAC, for example with ffmpeg."

_HEADER_BYTES = 4096
_UNKNOWN_LENGTH = 2**62
# libsndfile shortens a data chunk to what the file holds, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_SPHERE_COUNT = re.compile(rb"sample_count -i (\d+)")


def open_audio(path: Path) -> "SoundFile":
    """Open a file that holds samples, and as many as its header promises."""
    import soundfile

    try:
        # As bytes, a name that is not valid in the locale's encoding still opens.
        file = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        if file.frames == 0:
            file.close()
            file = soundfile.SoundFile(_with_open_length(path))
    except (soundfile.SoundFileError, TypeError, ValueError):
        raise _why_unopenable(path) from None
    try:
        _check_length(path, file)
    except SenoneError:
        file.close()
        raise
    return file


def read_frames(path: Path, file: "SoundFile", first: int, stop: int) -> F32:
    """Samples `first` to `stop` as [n, channels] within ±1."""
    import soundfile

    try:
        if first:
            file.seek(first)
        frames = file.read(stop - first, dtype="float32", always_2d=True)
    except (soundfile.SoundFileError, MemoryError):
        raise _truncated(path, "it cannot be decoded to the end") from None
    if len(frames) < stop - first:
        raise _truncated(path, f"it ends at sample {first + len(frames)} of {file.frames}")
    return frames


def _check_length(path: Path, file: "SoundFile") -> None:
    if file.frames >= _UNKNOWN_LENGTH:
        raise SenoneError(
            f"{path}: does not record its length, so it is truncated or was written to a pipe. "
            + CONVERT
        )
    if file.format == "NIST":
        count = _SPHERE_COUNT.search(_read(path, _HEADER_BYTES))
        if count and int(count[1]) > file.frames:
            raise _truncated(path, f"it holds {file.frames} of {int(count[1])} samples")
    elif short := _SHORT_CHUNK.search(file.extra_info):
        promised, held = int(short[1]), int(short[2])
        if promised > held + 1 and not _is_placeholder(promised):  # The pad byte may be missing.
            raise _truncated(path, f"it holds {held} of the {promised} bytes in its header")
    if file.frames == 0:
        raise SenoneError(f"{path}: holds no samples. Record or copy it again, or remove it.")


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


def _truncated(path: Path, evidence: str) -> SenoneError:
    return SenoneError(f"{path}: truncated or damaged: {evidence}. Copy or export it again.")


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from None
