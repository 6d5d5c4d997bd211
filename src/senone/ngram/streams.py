"""Text files that may be compressed, and too large to hold whole."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from senone.errors import SenoneError
from senone.files import PathLike, atomic_path, not_utf8, unreadable

_BLOCK_CHARACTERS = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}


def read_blocks(path: PathLike) -> Iterator[tuple[int, bytes]]:
    """Yield a line number and the whole lines that start there: UTF-8, each ending in `\\n`."""
    line = 1
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(Path(path).open("rb"))
            head = stream.peek()
        except OSError as error:
            raise unreadable(path, error) from None
        for magic, decompress in _DECOMPRESSORS.items():
            if head.startswith(magic):
                stream = stack.enter_context(decompress(stream))
        # Bad bytes are let through here and caught by `encode`, which knows their position.
        file = stack.enter_context(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"))
        try:
            while text := file.read(_BLOCK_CHARACTERS) + file.readline():
                block = (text.removesuffix("\n") + "\n").encode()
                if b"\0" in block:
                    raise not_utf8(path, line + text.count("\n", 0, text.index("\0")))
                yield line, block
                line += block.count(b"\n")
        except UnicodeEncodeError as error:
            raise not_utf8(path, line + error.object.count("\n", 0, error.start)) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise SenoneError(
                f"{path}, line {line} or later: damaged or cut short ({error}). "
                "Copy or download the file again."
            ) from None


def read_fields(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the space-separated fields of each line that is not blank."""
    for first_line, block in read_blocks(path):
        for line, text in enumerate(block.decode().split("\n"), first_line):
            if fields := text.split():
                yield line, fields


@contextmanager
def writing(path: PathLike) -> Iterator[io.BufferedIOBase]:
    """A binary file that appears atomically, compressed if its name ends in `.gz`."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            # No name or time in the header, so that equal models give equal files.
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as compressed:
                yield compressed
        else:
            yield file
