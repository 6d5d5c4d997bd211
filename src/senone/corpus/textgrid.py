"""Praat TextGrids as transcripts: who says what, and when."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from senone.archive import MALFORMED
from senone.corpus.tables import one_line
from senone.errors import SenoneError
from senone.files import unreadable

if TYPE_CHECKING:
    from praatio.data_classes.textgrid import Textgrid

_ALIGNED_TIER = re.compile(r"(?:(.+?)(?: - |[ _-]))?(word|phone)s?", re.IGNORECASE)
_NOTES_TIER = re.compile(r"notes?|comments?", re.IGNORECASE)
_NAMELESS_TIER = re.compile(
    r"|(utt(erance)?|sentence|phrase|segment|text|word|transcript(ion)?)s?|speech|ort(ho)?",
    re.IGNORECASE,
)
_PAUSE_LABELS = frozenset(["sil", "sp", "<sil>", "<eps>", "<p:>"])
_TURN_GAP = 1.0
"""Seconds between one speaker's aligned words that end a turn."""
_TURN_MARGIN = 0.2
"""Seconds added around such a turn, so that its outer boundaries are free to move."""


class Turn(NamedTuple):
    """One utterance's place in its recording; by default, all of it."""

    text: str | None
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None


class _Interval(NamedTuple):
    start: float
    end: float
    text: str


def read_turns(path: Path) -> list[Turn]:
    """The utterances of a TextGrid, in order of time. Those of different speakers may overlap."""
    grid = open_textgrid(path)
    tiers = {
        tier.name.strip(): [
            _Interval(start, end, one_line(label)) for start, end, label in tier.entries if label
        ]
        for tier in grid.tiers
        if tier.tierType == "IntervalTier"
    }
    word_tiers, speaker_tiers = {}, {}
    for name, intervals in tiers.items():
        aligned = _ALIGNED_TIER.fullmatch(name)
        if not intervals or _NOTES_TIER.fullmatch(name):
            continue
        if not aligned:
            speaker_tiers[name] = intervals
        elif aligned[2].lower() == "word":
            if _holds_sentences(intervals):
                speaker_tiers[name] = intervals
            else:
                word_tiers[aligned[1]] = [i for i in intervals if i.text not in _PAUSE_LABELS]

    if list(word_tiers) == [None]:
        return [Turn(" ".join(word.text for word in word_tiers[None]))]
    turns = [
        turn
        for speaker, words in word_tiers.items()
        for turn in _group_words(words, speaker, grid.maxTimestamp)
    ] or [
        Turn(text, None if _NAMELESS_TIER.fullmatch(name) else name, start, end)
        for name, intervals in speaker_tiers.items()
        for start, end, text in intervals
    ]
    return sorted(turns, key=lambda turn: turn.start)


def open_textgrid(path: Path) -> "Textgrid":
    """Read the long or short text format, in UTF-8 or UTF-16, without its empty intervals."""
    from tempfile import TemporaryDirectory

    from praatio.textgrid import openTextgrid
    from praatio.utilities.errors import PraatioException

    def parse(file: Path) -> "Textgrid":
        return openTextgrid(str(file), False, reportingMode="silence", duplicateNamesMode="rename")

    try:
        content = path.read_bytes()
        if not content.rstrip(b" \t\r\n\0").endswith((b'"', b"0")):
            raise ValueError("it stops in the middle of an entry")
        if b'"' not in content[-2:] or content.endswith(b"\n"):
            return parse(path)
        # With no final line break, praatio silently loses the short format's last interval.
        closing_quote = content[-2:] if b"\0" in content[-2:] else b'"'
        with TemporaryDirectory() as folder:
            completed = Path(folder, "completed.TextGrid")
            completed.write_bytes(content + closing_quote.replace(b'"', b"\n"))
            return parse(completed)
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        raise SenoneError(
            f"{path}: not UTF-8 or UTF-16 text. Open it in Praat and save it as a text file."
        ) from None
    except (PraatioException, *MALFORMED) as error:
        detail = f" ({one_line(str(error))})" if isinstance(error, PraatioException) else ""
        raise SenoneError(
            f"{path}: not a complete, valid TextGrid{detail}. "
            "Open it in Praat and save it as a text file."
        ) from None


def _holds_sentences(intervals: list[_Interval]) -> bool:
    return 2 * sum(" " in interval.text for interval in intervals) > len(intervals)


def _group_words(words: list[_Interval], speaker: str | None, duration: float) -> list[Turn]:
    groups: list[list[_Interval]] = []
    for word in words:
        if not groups or word.start - groups[-1][-1].end >= _TURN_GAP:
            groups.append([])
        groups[-1].append(word)
    return [
        Turn(
            " ".join(word.text for word in group),
            speaker,
            max(group[0].start - _TURN_MARGIN, 0.0),
            min(group[-1].end + _TURN_MARGIN, duration),
        )
        for group in groups
    ]
