"""Alignments as files: one per recording, in folders that mirror the corpus."""

import bisect
import csv
import functools
import io
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from senone.align import states_file
from senone.align.alignment import Alignment, Interval
from senone.align.times import ctm_text
from senone.corpus.htk_text import htk_string
from senone.corpus.utterance import Recording, Source, StoredFeatures
from senone.errors import UsageError
from senone.files import PathLike, atomic_path, write_text
from senone.progress import Progress

_MLF_NAME = "alignment.mlf"
_HTK_UNITS_PER_SECOND = 10_000_000


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise UsageError(f"Unknown format `{format}`. Choose from: {', '.join(FORMATS)}.")


def write_alignments(
    alignments: Iterable[Alignment], folder: PathLike, format: str, progress: Progress | None = None
) -> None:
    check_format(format)
    recordings: dict[str, list[Alignment]] = {}
    for alignment in sorted(alignments, key=lambda a: (a.utterance.output, a.start)):
        recordings.setdefault(alignment.utterance.output, []).append(alignment)
    if format == "mlf":
        write_text(Path(folder, _MLF_NAME), _mlf(recordings))
        return
    files = [
        (writer, members, Path(folder, output + suffix))
        for output, members in recordings.items()
        for suffix, writer in _WRITERS[format].items()
    ]
    for _, members, path in files:
        _check_not_input(path, members[0].utterance.source)
    with (progress or Progress()).task("Writing", len(files)) as advance:
        for writer, members, path in files:
            writer(members, path)
            advance(1)


def _check_not_input(path: Path, source: Source) -> None:
    """A file beside its recording may be the transcript, or somebody's corrections."""
    if not isinstance(source, Recording | StoredFeatures):
        return
    if path.exists() and path.parent.samefile(source.path.parent):
        raise UsageError(f"{path}: is in the corpus, and would be lost. Choose another folder.")


def write_textgrid(alignments: Sequence[Alignment], path: PathLike) -> None:
    """The utterances of one recording, in order of time. Several speakers get tiers each."""
    from praatio import textgrid

    duration = alignments[0].recording_duration
    grid = textgrid.Textgrid(0, duration)
    tracks = _tracks(alignments)
    for name, members in tracks.items():
        for tier in ("words", "phones"):
            entries = [i for a in members for i in getattr(a, tier) if i.label and i.end > i.start]
            title = f"{name} - {tier}" if len(tracks) > 1 else tier
            grid.addTier(textgrid.IntervalTier(title, entries, 0, duration))
    with atomic_path(path) as partial:
        grid.save(str(partial), "long_textgrid", True, minimumIntervalLength=None)


def _tracks(alignments: Sequence[Alignment]) -> dict[str, list[Alignment]]:
    """By speaker. A tier cannot hold overlaps, so such utterances go to `speaker (2)` and so on."""
    tracks: dict[str, list[Alignment]] = {}
    for alignment in alignments:
        name, number = alignment.utterance.speaker, 1
        while name in tracks and tracks[name][-1].end > alignment.start:
            number += 1
            name = f"{alignment.utterance.speaker} ({number})"
        tracks.setdefault(name, []).append(alignment)
    return tracks


def _write_ctm(alignments: Sequence[Alignment], path: Path, tier: str) -> None:
    spoken = (
        (alignment.utterance, start, end, label, None)
        for alignment in alignments
        for start, end, label in getattr(alignment, tier)
        if label
    )
    write_text(path, ctm_text(spoken))


def _write_json(alignments: Sequence[Alignment], path: Path) -> None:
    utterances = [
        {
            "id": alignment.utterance.id,
            "speaker": alignment.utterance.speaker,
            "start": alignment.start,
            "end": alignment.end,
            "log_likelihood": alignment.log_likelihood,
            "words": [interval._asdict() for interval in alignment.words],
            "phones": [interval._asdict() for interval in alignment.phones],
        }
        for alignment in alignments
    ]
    document = {"duration": alignments[0].recording_duration, "utterances": utterances}
    write_text(path, json.dumps(document, ensure_ascii=False) + "\n")


def _write_csv(alignments: Sequence[Alignment], path: Path) -> None:
    rows = (
        (_as_text(a.utterance.id), _as_text(a.utterance.speaker), tier, start, end, _as_text(label))
        for a in alignments
        for tier in ("words", "phones")
        for start, end, label in getattr(a, tier)
    )
    text = io.StringIO()
    header = ("utterance", "speaker", "tier", *Interval._fields)
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if len(cell) > 1 and cell[0] in "=+-@\t\r" else cell


def _write_states(alignments: Sequence[Alignment], path: Path) -> None:
    write_text(path, states_file.states_text(alignments))


def _mlf(recordings: dict[str, list[Alignment]]) -> str:
    """Phones with times; a word follows its first phone. Segments are named by their ids."""
    lines = ["#!MLF!#"]
    for output, alignments in recordings.items():
        for alignment in alignments:
            name = output if len(alignments) == 1 else alignment.utterance.id
            lines.append(htk_string(f"*/{name}.lab", quoted=True))
            starts = [word.start for word in alignment.words]
            for start, end, label in alignment.phones:
                times = (str(round(time * _HTK_UNITS_PER_SECOND)) for time in (start, end))
                word = alignment.words[bisect.bisect(starts, start) - 1]
                labels = [label or alignment.silence]
                labels += [word.label] if word.label and word.start == start else []
                lines.append(" ".join([*times, *map(htk_string, labels)]))
            lines.append(".")
    return "\n".join(lines) + "\n"


# Each format's suffixes, and what writes each.
_WRITERS: dict[str, dict[str, Callable[[Sequence[Alignment], Path], None]]] = {
    "textgrid": {".TextGrid": write_textgrid},
    "ctm": {
        ".ctm": functools.partial(_write_ctm, tier="words"),
        ".phones.ctm": functools.partial(_write_ctm, tier="phones"),
    },
    "json": {".json": _write_json},
    "csv": {".csv": _write_csv},
    "states": {states_file.SUFFIX: _write_states},
}
FORMATS = (*_WRITERS, "mlf")
