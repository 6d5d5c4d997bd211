"""Choosing the language weight and word penalty from one pass's lattices."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from senone.decode.errorcounts import count_errors
from senone.decode.errorinputs import words_of
from senone.decode.lattice import NO_WORD, Lattice
from senone.decode.settings import Settings
from senone.errors import SenoneError

# Lattices hold little that settings far from their own would choose.
_WEIGHT_STEPS = np.arange(-6, 7)
_PENALTY_STEPS = np.arange(-5, 6)
_WEIGHT_STEPS_PER_WEIGHT = 13
_PENALTY_STEP = 5.0


@dataclass(frozen=True)
class Tuning:
    settings: Settings
    """With the chosen weight and penalty"""
    wer: float
    """In percent, with those"""
    untuned_wer: float
    at_limit: bool
    """Whether a choice is at the end of the range that was tried"""

    def __str__(self) -> str:
        return (
            f"Tuned: --lm-weight {self.settings.lm_weight:g} --word-penalty "
            f"{self.settings.word_penalty:g} give {self.wer:.2f}% word error on the tuning corpus, "
            f"from {self.untuned_wer:.2f}%."
            + (" Tune again from these values, to try further ones." if self.at_limit else "")
        )


def tune_on_lattices(pairs: Iterable[tuple[str, Lattice]], settings: Settings) -> Tuning:
    """From each utterance's transcript and lattice. A tie goes to the smallest change."""
    steps = [(int(weight), int(penalty)) for weight in _WEIGHT_STEPS for penalty in _PENALTY_STEPS]
    steps.sort(key=lambda step: step[0] ** 2 + step[1] ** 2)
    candidates = [settings] + [
        replace(
            settings,
            lm_weight=round(settings.lm_weight * (1 + weight / _WEIGHT_STEPS_PER_WEIGHT), 2),
            word_penalty=settings.word_penalty + penalty * _PENALTY_STEP,
        )
        for weight, penalty in steps[1:]
    ]
    errors, length = np.zeros(len(candidates), np.int64), 0
    for text, lattice in pairs:
        said = _compared(text)
        paths = [lattice.links["word"][lattice.best_path(candidate)] for candidate in candidates]
        strings = [tuple(path[path != NO_WORD].tolist()) for path in paths]
        counted = {
            string: count_errors(said, _compared(" ".join(lattice.words[w] for w in string))).errors
            for string in set(strings)
        }
        errors += [counted[string] for string in strings]
        length += len(said)
    if not length:
        raise SenoneError("No transcribed word is left to tune on. Give another tuning corpus.")
    best = int(errors.argmin())
    weight, penalty = steps[best]
    at_limit = abs(weight) == _WEIGHT_STEPS[-1] or abs(penalty) == _PENALTY_STEPS[-1]
    rates = (100 * errors / length).tolist()
    return Tuning(candidates[best], rates[best], rates[0], bool(at_limit))


def _compared(text: str) -> list[str]:
    return words_of(text, exact=False, ignore_tags=False)
