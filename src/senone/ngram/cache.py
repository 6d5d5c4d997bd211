"""ARPA models, parsed once and then kept as arrays."""

import os
from contextlib import suppress
from pathlib import Path

import xxhash

from senone.archive import MALFORMED, Format, State
from senone.errors import SenoneError
from senone.files import PathLike, cache_dir, unreadable
from senone.ngram.arpa import read_arpa
from senone.ngram.model import BackoffArrays, BackoffModel

_FORMAT = Format("language model cache", 1)
"""Raise the version whenever the same file would be parsed into different arrays."""

MAX_BYTES = 2 << 30
"""Beyond this the least recently used entries go, though never the newest."""


def load_model(path: PathLike) -> BackoffModel:
    """`read_arpa`, through a cache keyed on content. A damaged or unwritable one is no error."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return read_arpa(path)  # A pipe can be read only once.
    key = _content_hash(path)
    entry = cache_dir("ngram") / f"{key}.v{_FORMAT.version}"
    with suppress(SenoneError, *MALFORMED):
        model = _from_state(_FORMAT.load(entry))
        with suppress(OSError):
            os.utime(entry)
        return model
    model = read_arpa(path)
    with suppress(SenoneError, OSError):
        if _content_hash(path) == key:  # Else the file was replaced while it was being read.
            _FORMAT.save(entry, _to_state(model))
            _make_room(entry)
    return model


def as_model(model: BackoffModel | PathLike) -> BackoffModel:
    return model if isinstance(model, BackoffModel) else load_model(model)


def _content_hash(path: PathLike) -> str:
    digest = xxhash.xxh3_128()
    try:
        with Path(path).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise unreadable(path, error) from None
    return digest.hexdigest()


def _to_state(model: BackoffModel) -> State:
    return {**vars(model), "words": "\n".join(model.words), "arrays": model.arrays._asdict()}


def _from_state(state: State) -> BackoffModel:
    state["words"] = tuple(state["words"].split("\n"))
    state["counts"] = tuple(state["counts"])
    state["arrays"] = BackoffArrays(**state["arrays"])
    return BackoffModel(**state)


def _make_room(newest: Path) -> None:
    others = [(entry.stat(), entry) for entry in newest.parent.iterdir() if entry != newest]
    total = newest.stat().st_size
    for status, entry in sorted(others, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            entry.unlink(missing_ok=True)
