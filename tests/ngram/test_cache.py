import os

import numba
import numpy as np
import pytest

from senone.ngram import cache
from senone.ngram.cache import load_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SENONE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "ngram"


def test_a_copy_is_not_parsed_again(small_arpa, folder, monkeypatch):
    fresh = load_model(small_arpa)
    monkeypatch.delattr(cache, "read_arpa")
    cached = load_model(small_arpa.rename(small_arpa.with_name("moved")))
    np.testing.assert_equal(vars(cached), vars(fresh))
    assert numba.typeof(cached.arrays) == numba.typeof(fresh.arrays)


def test_an_edit_that_keeps_size_and_time_is_seen(small_arpa, folder):
    before, status = load_model(small_arpa), small_arpa.stat()
    small_arpa.write_bytes(small_arpa.read_bytes().replace(b"-0.3", b"-0.9"))
    os.utime(small_arpa, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load_model(small_arpa).arrays.log_prob[2] == pytest.approx(3 * before.arrays.log_prob[2])


def test_damage_never_changes_the_model(small_arpa, folder):
    fresh = load_model(small_arpa)
    (entry,) = folder.iterdir()
    good = entry.read_bytes()
    for at in range(0, len(good), 37):
        entry.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        np.testing.assert_equal(vars(load_model(small_arpa)), vars(fresh))
    entry.write_bytes(good[:100])
    load_model(small_arpa)
    assert entry.read_bytes() == good


def test_an_unwritable_cache_is_no_error(small_arpa, folder):
    folder.parent.write_text("a file where the folder should be")
    assert load_model(small_arpa).order == 3


def test_the_least_recently_used_entry_goes(small_arpa, folder, monkeypatch):
    text, entries = small_arpa.read_bytes(), []
    for version in range(2):
        small_arpa.write_bytes(text + b"\n" * version)
        load_model(small_arpa)
        entries += set(folder.iterdir()) - set(entries)
        os.utime(entries[-1], (version, version))
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * entries[0].stat().st_size)
    for ending in (b"", b"new"):
        small_arpa.write_bytes(text + ending)
        load_model(small_arpa)
    assert [entry.exists() for entry in entries] == [True, False]
