"""Reading users' text, writing atomically, and where caches live."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from senone.errors import SenoneError

PathLike = str | os.PathLike[str]


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, without a byte-order mark and with every line ending as `\\n`."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        raise not_utf8(path, line=error.object.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise not_utf8(path, line=text.count("\n", 0, text.index("\0")) + 1)
    return text


def unreadable(path: PathLike, error: OSError) -> SenoneError:
    return SenoneError(
        f"{path}: cannot be read ({error.strerror or error}). Check the path and its permissions."
    )


def not_utf8(path: PathLike, line: int) -> SenoneError:
    return SenoneError(f"{path}, line {line}: not UTF-8 text. Save the file with UTF-8 encoding.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block succeeds. Creates folders."""
    target = Path(path)
    partial = target.parent / f".{secrets.token_hex(6)}.partial"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(target)
    except OSError as error:
        raise SenoneError(
            f"{target}: cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after a long run, if the file `path` could not be written."""
    if Path(path).is_dir():
        raise SenoneError(f"{path}: is a folder. Give the name of the file to write.")
    folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise SenoneError(f"{path}: cannot be written in {folder}. Choose another place.")


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def cache_dir(name: str) -> Path:
    """The folder for one kind of cached data, under `$SENONE_CACHE` or the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SENONE_CACHE") or user_cache_path("senone")) / name
