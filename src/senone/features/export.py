"""Writing features as a Kaldi data directory, which can serve as a corpus again."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from senone.arrays import F32
from senone.corpus.listing import UniqueNames, as_file_name, as_id
from senone.corpus.tables import one_line
from senone.corpus.utterance import Corpus, FeatureKind, Recording, StoredFeatures, Utterance
from senone.errors import NothingUsableError, Problem, SenoneError, UsageError
from senone.estimation.workers import Workers
from senone.features.extract import extract, resolve_front_end
from senone.features.featureset import FeatureSet
from senone.features.formats import SHIFT_FILE
from senone.features.htk_files import write_htk
from senone.features.pipeline import Pipeline, stream_steps
from senone.features.stream import FeatureStream
from senone.files import PathLike, atomic_path, unreadable, write_text

_SUFFIXES = {"kaldi": ".ark", "htk": ".htk", "numpy": ".npy"}
_INDEX = "feats.scp"
_SETTINGS = "features.json"
"""Says how the features were made, and marks a folder as ours to overwrite."""
_CORPUS_FILES = (_INDEX, "feats.ark", "wav.scp", "text", "utt2spk", "spk2utt")


def export_features(
    corpus: Corpus, pipeline: Pipeline, folder: PathLike, format: FeatureKind, workers: Workers
) -> tuple[Pipeline, int, list[Problem]]:
    """Compute a corpus's features and write them.

    Returns the resolved pipeline, the number of utterances written, and what was left out.
    """
    _check_destination(Path(folder), format, corpus.utterances)
    pipeline = Pipeline(resolve_front_end(pipeline.front_end, corpus.utterances), pipeline.steps)
    features, failures = extract(corpus.utterances, pipeline.front_end, workers)
    problems = [*corpus.problems, *failures]
    if len(features) == 0:
        raise NothingUsableError("No utterance gave features.", tuple(problems))
    stream = stream_steps(features, pipeline.steps, workers)
    write_features(stream, folder, format, pipeline, workers)
    return pipeline, len(features), problems


def write_features(
    features: FeatureSet | FeatureStream,
    folder: PathLike,
    format: FeatureKind,
    pipeline: Pipeline,
    workers: Workers | None = None,
) -> None:
    """Write the output of `pipeline`, with its transcripts and speakers, batch by batch."""
    stream = FeatureStream.of(features) if isinstance(features, FeatureSet) else features
    root, shift = Path(folder).absolute(), pipeline.front_end.shift
    _check_destination(root, format, stream.source.utterances)
    settings = json.dumps(pipeline.to_state(), indent=2, default=lambda array: array.tolist())
    write_text(root / _SETTINGS, settings + "\n")
    # The index is emptied first and written last, so a killed run never leaves a stale one.
    write_text(root / _INDEX, "")
    entries = _entries(stream, workers or Workers())
    if format == "kaldi":
        locations = _write_archive(root / "feats.ark", entries)
    else:
        locations = _write_files(root, format, entries, shift)
    write_text(root / SHIFT_FILE, f"{shift:.9g}\n")
    _write_descriptions(root, stream.source)
    ids = (utterance.id for utterance in stream.source.utterances)
    _write_table(root / _INDEX, zip(ids, locations, strict=True))


def _check_destination(root: Path, format: str, utterances: Iterable[Utterance]) -> None:
    if format not in _SUFFIXES:
        raise UsageError(f"Unknown format {format!r}. Choose from: {', '.join(_SUFFIXES)}.")
    try:
        foreign = not (root / _SETTINGS).exists() and any(
            (root / name).exists() for name in _CORPUS_FILES
        )
        sources = (utterance.source for utterance in utterances)
        inputs = {s.path.parent for s in sources if isinstance(s, Recording | StoredFeatures)}
        holds_input = root.resolve() in map(Path.resolve, inputs)
    except OSError as error:
        raise unreadable(root, error) from None
    if foreign or holds_input:
        raise UsageError(
            f"{root}: holds a corpus, which the output would overwrite or hide. "
            "Choose another folder."
        )
    if not str(root.absolute()).isprintable():
        raise UsageError(f"{str(root)!r}: {_INDEX} cannot name this folder. Choose a plainer name.")


def _entries(stream: FeatureStream, workers: Workers) -> Iterator[tuple[str, F32]]:
    batches = stream.batches()
    for batch, frames in zip(batches, workers.map(stream.read, batches, "Writing"), strict=True):
        for index, matrix in zip(batch, np.split(frames, stream.offsets(batch)[1:-1]), strict=True):
            utterance = stream.source.utterances[index]
            if not np.isfinite(matrix).all():
                raise SenoneError(
                    f"{utterance.origin}: the feature steps gave NaN or infinity. Check the steps."
                )
            yield utterance.id, matrix


def _write_archive(path: Path, entries: Iterable[tuple[str, F32]]) -> list[str]:
    from senone.features.kaldi_files import write_kaldi_archive

    return [f"{path}:{offset}" for offset in write_kaldi_archive(path, entries)]


def _write_files(
    root: Path, format: FeatureKind, entries: Iterable[tuple[str, F32]], shift: float
) -> list[str]:
    names, locations = UniqueNames(ignore_case=True), []
    for id, frames in entries:
        path = root / (names.claim(as_file_name(id)) + _SUFFIXES[format])
        if format == "htk":
            write_htk(path, frames, shift)
        else:
            with atomic_path(path) as partial, partial.open("wb") as file:
                np.save(file, frames, allow_pickle=False)
        locations.append(str(path))
    return locations


def _write_descriptions(root: Path, features: FeatureSet) -> None:
    utterances = features.utterances
    speakers = {utterance.id: as_id(utterance.speaker) for utterance in utterances}
    spoken_by = defaultdict(list)
    for id in sorted(speakers):
        spoken_by[speakers[id]].append(id)
    _write_table(root / "utt2spk", speakers.items())
    _write_table(root / "spk2utt", ((name, " ".join(ids)) for name, ids in spoken_by.items()))
    durations = (f"{seconds:.9g}" for seconds in features.durations)
    _write_table(root / "utt2dur", zip(speakers, durations, strict=True))
    texts = ((u.id, one_line(u.text)) for u in utterances if u.text is not None)
    _write_table(root / "text", texts)


def _write_table(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Sorted by key, as Kaldi requires."""
    write_text(path, "".join(f"{key} {value}\n" for key, value in sorted(rows)))
