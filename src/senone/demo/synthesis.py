"""Speech-like sound in a made-up language: pulses or noise through formants, phone by phone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from senone.align.alignment import Interval
from senone.arrays import F64
from senone.files import atomic_path, write_text

RATE = 16_000
_FADE = 80
"""Samples to either side of a boundary over which one phone gives way to the next."""
_BACKGROUND = 3e-4


@dataclass(frozen=True)
class _Sound:
    formants: tuple[float, ...]
    """Hz"""
    voiced: bool
    level: float


_VOWELS = {
    "a": _Sound((750, 1250, 2600), True, 0.15),
    "e": _Sound((480, 1900, 2600), True, 0.13),
    "i": _Sound((290, 2300, 3000), True, 0.10),
    "o": _Sound((480, 880, 2500), True, 0.13),
    "u": _Sound((310, 700, 2300), True, 0.10),
}
_CONSONANTS = {
    "m": _Sound((240, 1000), True, 0.04),
    "n": _Sound((240, 1600, 2700), True, 0.04),
    "l": _Sound((380, 1300, 3000), True, 0.07),
    "s": _Sound((5200, 6500), False, 0.04),
    "ʃ": _Sound((2500, 3500), False, 0.05),
    "f": _Sound((1300, 4000, 6000), False, 0.015),
}
_SOUNDS = _VOWELS | _CONSONANTS


@dataclass(frozen=True)
class SyntheticCorpus:
    folder: Path
    lexicon: Path
    phones: dict[str, list[Interval]]
    """The true phones of each utterance, by id, without silence"""
    seconds: float


def synthesise_corpus(
    root: Path, speakers: int = 6, utterances: int = 20, seed: int = 0
) -> SyntheticCorpus:
    """Write `root/corpus/SPEAKER/ID.{wav,lab}`, so many for each speaker, and a lexicon."""
    random = np.random.default_rng(seed)
    words = _made_up_words(random)
    lexicon = root / "lexicon.txt"
    write_text(lexicon, "".join(f"{word}\t{' '.join(word)}\n" for word in words))
    phones, samples_in_all = {}, 0
    for speaker in range(1, speakers + 1):
        pitch, tract = random.uniform(90, 220), random.uniform(0.9, 1.12)
        for number in range(1, utterances + 1):
            name = f"speaker{speaker}-{number:02d}"
            said = random.choice(words, random.integers(3, 8)).tolist()
            samples, phones[name] = _speak(said, pitch, tract, random)
            stem = root / "corpus" / f"speaker{speaker}" / name
            with atomic_path(stem.with_suffix(".wav")) as partial:
                soundfile.write(partial, samples.clip(-1, 1), RATE, "PCM_16", format="WAV")
            write_text(stem.with_suffix(".lab"), " ".join(said).capitalize() + ".\n")
            samples_in_all += len(samples)
    return SyntheticCorpus(root / "corpus", lexicon, phones, samples_in_all / RATE)


def _made_up_words(random: np.random.Generator) -> list[str]:
    syllables = [consonant + vowel for consonant in _CONSONANTS for vowel in _VOWELS]
    return sorted({"".join(random.choice(syllables, random.integers(1, 4))) for _ in range(80)})


def _speak(
    words: list[str], pitch: float, tract: float, random: np.random.Generator
) -> tuple[F64, list[Interval]]:
    def lasting(shortest: float, longest: float) -> int:
        return round(RATE * random.uniform(shortest, longest))

    spans, at = [], lasting(0.1, 0.4)
    for word in words:
        for phone in word:
            length = lasting(0.07, 0.18) if phone in _VOWELS else lasting(0.05, 0.11)
            spans.append((at, at + length, phone))
            at += length
        at += lasting(0.1, 0.3) if random.random() < 0.25 else 0
    samples = _BACKGROUND * random.standard_normal(at + lasting(0.1, 0.4))
    for first, stop, phone in spans:
        length = stop - first + 2 * _FADE
        sound = _render(_SOUNDS[phone], length, pitch * random.uniform(0.9, 1.1), tract, random)
        fades = np.minimum(np.arange(length), np.arange(length)[::-1]) / (2 * _FADE)
        samples[first - _FADE : stop + _FADE] += sound * fades.clip(max=1)
    return samples, [Interval(first / RATE, stop / RATE, phone) for first, stop, phone in spans]


def _render(
    sound: _Sound, length: int, pitch: float, tract: float, random: np.random.Generator
) -> F64:
    size = 1 << length.bit_length()
    source = random.standard_normal(size)
    if sound.voiced:
        source = 0.01 * source + np.diff(np.floor(np.arange(size + 1) * pitch / RATE))
    formants = np.array(sound.formants) * tract * random.normal(1, 0.03, len(sound.formants))
    widths = 40 + 0.03 * formants if sound.voiced else 0.12 * formants
    offsets = (np.fft.rfftfreq(size, 1 / RATE)[:, None] - formants) / widths
    filtered = np.fft.irfft(np.fft.rfft(source) * (1 / (1 + offsets**2)).sum(axis=1))[:length]
    return (filtered - filtered.mean()) * sound.level * random.uniform(0.7, 1.3) / filtered.std()
